#include "lazuli/compiler/passes/expand_gradients.h"
#include "lazuli/tests/compiler/pass_testing.h"

namespace lazuli::testing {
namespace {

TEST_CASE("a gradient node becomes backward operations") {
  Graph graph;
  const TensorRef x = graph.input("x", {kBatch});
  graph.add_output("g", gradient(graph.name("y", exp(x)), x));
  CHECK(after({expand_gradients}, graph) == R"(
y = Unary(exp) x
%2 = Constant(1, f32[batch])
%3 = UnaryBackward(exp) x, y, %2
g = Identity %3
return g
)");
}

TEST_CASE("all gradients of one tensor share a sweep") {
  Graph graph;
  const TensorRef a = graph.input("a", {3});
  const TensorRef b = graph.input("b", {3});
  const TensorRef y = exp(a * b);
  graph.add_output("by_a", gradient(y, a));
  graph.add_output("by_b", gradient(y, b));
  CHECK(count_of("= UnaryBackward", after({expand_gradients}, graph)) == 1);
}

TEST_CASE("a user's gradient rule may build composites, attention and gradients") {
  // The rule gives min(x) + the mean of x + 2x, and is differentiated in turn.
  const auto rule = [](const Backward& backward) {
    const TensorRef& x = backward.input();
    const TensorRef zeros = stop_gradient(x) * 0;
    return min(x, {0}, /*keepdims=*/true) + attention(zeros, zeros, x) + gradient(square(x), x);
  };
  Graph graph;
  const TensorRef x = graph.input("x", {2, 1});
  const TensorRef first = gradient(add_custom(std::make_shared<Softmax>(), {x}, rule), x);
  graph.add_output("first", first);
  graph.add_output("second", gradient(first, x));
  for_each_setup([&](const Setup& setup) {
    const Arrays results = must(setup.evaluate(graph, {{"x", floats({2, 1}, {1, 3})}}));
    check_values(results.at("first"), {5, 9});
    check_values(results.at("second"), {5, 3});
  });
}

TEST_CASE("a gradient belongs to one tensor, not to an equal one") {
  Graph graph;
  const TensorRef p = graph.parameter("p", {}, Init::constant(3));
  const TensorRef a = 2 * p;
  const TensorRef y = a * (2 * p);
  graph.add_output("by_a", gradient(y, a));
  graph.add_output("by_itself", gradient(y, y));
  graph.add_output("by_later", gradient(y, graph.parameter("later", {2})));
  graph.add_output("third", gradient(gradient(gradient(y * p, p), p), p));
  for_each_setup([&](const Setup& setup) {
    const Arrays results = must(setup.evaluate(graph));
    check_values(results.at("by_a"), {6});
    check_values(results.at("by_itself"), {1});
    check_values(results.at("by_later"), {0, 0});
    check_values(results.at("third"), {24});
  });
}

TEST_CASE("a gradient that needs only the batch size still gets it") {
  Graph graph;
  const TensorRef p = graph.parameter("p", {});
  graph.add_output("count", gradient(graph.input("x", {kBatch}) + p, p));
  for_each_setup(
      [&](const Setup& setup) { check_values(must(setup.evaluate(graph, {{"x", filled({7}, 0)}})).at("count"), {7}); });
}

}  // namespace
}  // namespace lazuli::testing
