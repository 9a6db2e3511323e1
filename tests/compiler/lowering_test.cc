#include <set>

#include "lazuli/tests/compiler/pass_testing.h"

namespace lazuli::testing {
namespace {

TEST_CASE("a value that is an output and the next value of two parameters reaches all three") {
  Graph graph;
  const TensorRef a = graph.parameter("a", {2}, Init::constant(1));
  const TensorRef b = graph.parameter("b", {2}, Init::constant(10));
  const TensorRef next = a + b;
  graph.add_output("y", next);
  GraphData::commit(a, next);
  GraphData::commit(b, next);

  // Planning may write an update's value straight into its state, so each needs a tensor of its own.
  const Lowered lowered =
      must(compile_graph({graph, roots_of(GraphData::of(graph), GraphData::of(graph).outputs)}, 1, {}));
  const std::vector<OperationList::Update>& updates = lowered.operations.updates;
  REQUIRE(updates.size() == 2);
  CHECK(std::set<int>{lowered.roots[0], updates[0].value, updates[1].value}.size() == 3);

  Program program = on_cpu().compile(graph);
  for (const double expected : {11, 22}) {
    must(program.run());
    check_values(must(program.read("y")), {expected, expected}, 0);
    for (const char* name : {"a", "b"}) check_values(must(program.parameters().get(name)), {expected, expected}, 0);
  }
}

TEST_CASE("a gradient is added in place only to one that nothing else reads") {
  Graph graph;
  const TensorRef x = graph.input("x", {2, 2});
  const auto accumulations_for = [&](const TensorRef& objective) {
    const int slope = GraphData::node_of(gradient(objective, x));
    return count_of("+=", must(compile_graph({graph, {slope}}, 1, {})).operations.to_string());
  };
  CHECK(accumulations_for(square(matmul(x, x))) == 1);

  // The gradient of the sum is x's first term, and the matmul's gradient reads it too.
  CHECK(accumulations_for(square(x + matmul(x, graph.parameter("w", {2, 2})))) == 0);
}

}  // namespace
}  // namespace lazuli::testing
