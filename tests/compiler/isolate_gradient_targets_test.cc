#include "lazuli/compiler/passes/isolate_gradient_targets.h"
#include "lazuli/tests/compiler/pass_testing.h"

namespace lazuli::testing {
namespace {

TEST_CASE("a gradient's target gets an Identity, unless it is an input") {
  Graph graph;
  const TensorRef x = graph.input("x", {kBatch});
  const TensorRef h = graph.name("h", exp(x));
  const TensorRef y = graph.name("y", sin(h));
  graph.add_output("by_h", gradient(y, h));
  graph.add_output("by_x", gradient(y, x));
  CHECK(after({isolate_gradient_targets}, graph) == R"(
h = Unary(exp) x
%2 = Identity h
y = Unary(sin) %2
by_h = gradient y, %2
by_x = gradient y, x
return by_h, by_x
)");
}

TEST_CASE("no pass skips a tensor that a gradient is taken by") {
  // Dropout is its input in inference, and the two layers' transposes would cancel.
  Graph graph;
  const TensorRef x = graph.input("x", {1, 1, 2, 2});
  const TensorRef kept = dropout(x);
  const TensorRef pooled = max_pool2d(x, 1);
  graph.add_output("by_kept", gradient(2 * kept + 3 * x, kept));
  graph.add_output("by_pooled", gradient(avg_pool2d(pooled, 2), pooled));
  for_each_setup([&](const Setup& setup) {
    const Arrays results = must(setup.evaluate(graph, {{"x", filled({1, 1, 2, 2}, 1)}}));
    check_values(results.at("by_kept"), {2, 2, 2, 2});
    check_values(results.at("by_pooled"), {0.25, 0.25, 0.25, 0.25});
  });
}

}  // namespace
}  // namespace lazuli::testing
