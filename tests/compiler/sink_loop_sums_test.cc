#include "lazuli/compiler/passes/sink_loop_sums.h"
#include "lazuli/compiler/passes/expand_gradients.h"
#include "lazuli/tests/compiler/pass_testing.h"

namespace lazuli::testing {
namespace {

/// Whether the gradient of the weights leaves the loop.
bool sinks(TensorRef (*combine)(const Arg&, const Arg&)) {
  Graph graph;
  const TensorRef weights = graph.parameter("w", {3, 3}, Init::normal(0.5));
  const auto step = [&](const ScanStep& now) {
    return StepResults{{tanh(combine(now.state[0], weights) + now.elements[0])}};
  };
  const TensorRef last = scan({graph.input("start", {3, 3})}, {graph.input("x", {4, 3, 3})}, step).state[0];
  graph.add_output("slope", gradient(last, weights));
  check_as_unoptimized(graph, {{"start", random_floats({3, 3}, 1)}, {"x", random_floats({4, 3, 3}, 2)}});
  return changes(sink_loop_sums, graph, {expand_gradients});
}

TEST_CASE("a sum of thin matmuls becomes one matmul after the loop") {
  CHECK(sinks(matmul));
  CHECK_FALSE(sinks(mul));
}

}  // namespace
}  // namespace lazuli::testing
