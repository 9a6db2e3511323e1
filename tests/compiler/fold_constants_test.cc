#include "lazuli/compiler/passes/fold_constants.h"
#include "lazuli/graph/basic_operations.h"
#include "lazuli/tests/compiler/pass_testing.h"

namespace lazuli::testing {
namespace {

TEST_CASE("formulas of constants are computed") {
  Graph graph;
  const TensorRef x = graph.input("x", {kBatch});
  graph.add_output("y", x * (sqrt(graph.constant(16)) - 1));
  CHECK(after({fold_constants}, graph) == "\n%1 = Constant(3, f32[])\ny = Binary(mul) x, %1\nreturn y\n");
}

TEST_CASE("what needs a whole row or the batch size is not") {
  Graph graph;
  const TensorRef x = graph.input("x", {kBatch});
  graph.add_output("row", softmax(add_constant(GraphData::of(graph), 2, {DType::kF32, {4}})));
  graph.add_output("share", gradient(mean(x, {0}), x));
  const Arrays results = must(on_cpu().evaluate(graph, {{"x", filled({8}, 1)}}));
  check_values(results.at("row"), {0.25, 0.25, 0.25, 0.25});
  check_values(results.at("share"), std::vector(8, 0.125));
}

}  // namespace
}  // namespace lazuli::testing
