#include "lazuli/tests/support/testing.h"

namespace lazuli::testing {
namespace {

std::string operations_of(const Graph& graph, bool optimize = true) {
  return Setup{on_cpu().device, optimize}.compile(graph).list_operations();
}

TEST_CASE("dead code is dropped, with the inputs that only it needs") {
  Graph graph;
  graph.add_output("y", exp(graph.input("x", {kBatch})));
  tanh(graph.input("unused", {kBatch}));
  const Program program = on_cpu().compile(graph);
  CHECK(program.list_operations() == "\"y\": f32[batch] = Unary(exp) \"x\"\n");
  CHECK(program.inputs().size() == 1);
}

TEST_CASE("common subexpressions are merged, but not those with other settings, nor at -O0") {
  Graph graph;
  const TensorRef x = graph.input("x", {kBatch});
  graph.add_output("y", exp(x * 2) + exp(x * 2) + clamp(x, 0, 1) + clamp(x, 0, 1.0000001));
  CHECK(count_of("Unary(exp)", operations_of(graph)) == 1);
  CHECK(count_of("Unary(clamp", operations_of(graph)) == 2);
  CHECK(count_of("Unary(exp)", operations_of(graph, /*optimize=*/false)) == 2);
}

TEST_CASE("constants are folded") {
  Graph graph;
  graph.add_output("y", graph.input("x", {kBatch}) * (sqrt(graph.constant(16)) + 1));
  const std::string operations = operations_of(graph);
  CHECK(count_of("\n", operations) == 2);
  check_text(operations, {"Constant(5, f32[])"});
}

TEST_CASE("gradients accumulate in place, and a concat's is read at an offset") {
  Graph graph = must(load_graph(LAZULI_SOURCE_FOLDER "/examples/sparse_net.json"));
  graph.add_output("slope", gradient(graph.loss(), graph.find("features")));
  check_text(operations_of(graph), {"+= SparseMatmulBackward", "PairwiseMulBackward(offset=128)", "SelectBackprop"});
  CHECK(count_of("+=", operations_of(graph, /*optimize=*/false)) == 0);
}

TEST_CASE("a gradient belongs to one tensor, not to its twin") {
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

TEST_CASE("200,000 chained additions are compiled, differentiated, saved, loaded and destroyed") {
  Graph graph;
  const TensorRef x = graph.parameter("x", {});
  TensorRef chain = x;
  for (int i = 0; i < 200'000; ++i) chain = chain + 1;
  graph.add_output("y", chain);
  graph.add_output("slope", gradient(chain, x));
  const Graph loaded = must(parse_graph(must(graph_document(graph))));
  for_each_setup([&](const Setup& setup) {
    const Arrays results = must(setup.evaluate(loaded));
    check_values(results.at("y"), {200'000}, 0);
    check_values(results.at("slope"), {1}, 0);
  });
}

}  // namespace
}  // namespace lazuli::testing
