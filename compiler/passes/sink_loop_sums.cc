#include "lazuli/compiler/passes/sink_loop_sums.h"

#include "lazuli/compiler/rewrite/graph_rewriter.h"
#include "lazuli/device/tensor/shape_rules.h"
#include "lazuli/graph/basic_operations.h"
#include "lazuli/graph/loop.h"
#include "lazuli/ops/linear/matmul.h"

namespace lazuli {
namespace {

/// All steps of `value`. A slice comes from such a tensor already.
TensorRef all_steps_of(const TensorRef& value, const TensorRef& end, int axis) {
  const GraphData& graph = *GraphData::of(value);
  const Node& node = GraphData::node_behind(value);
  const LoopParts loop(graph, behind_copies(graph, GraphData::node_of(end)));
  const auto* const slice = operation_as<StepSlice>(node);
  // What a step that is not taken would have read may be NaN.
  const bool takes_all_steps = loop.count == kNoNode && loop.proceeds == kNoNode;
  if (slice != nullptr && takes_all_steps && loop_of(graph, node) == loop.begin) {
    TensorRef whole = GraphData::input_of(value, 1);
    if (from_front(slice->axis(), whole.shape()) == axis) return whole;
  }
  return stack_steps(end, value, axis);
}

TensorRef sink_if_sum_of_matmuls(const TensorRef& sum) {
  if (operation_as<SumSteps>(sum) == nullptr) return {};
  const int loop = loop_of(*GraphData::of(sum), GraphData::node_behind(sum));
  const TensorRef end = GraphData::input_of(sum, 0);
  const TensorRef term = GraphData::input_of(sum, 1);
  const auto* const gradient = operation_as<MatmulBackward>(term);
  if (gradient == nullptr || gradient->which() != 1) return {};

  const std::vector<TensorRef> inputs = inputs_of(term);
  const TensorRef& weights = inputs[1];
  const bool is_shared_matrix = weights.shape().rank() == 2 && !is_in_loop(GraphData::node_behind(weights), loop);
  if (!is_shared_matrix || inputs[0].shape().rank() == kMaxRank) return {};
  const int axis = stacking_axis(inputs[0].shape());
  const TensorRef left = all_steps_of(inputs[0], end, axis);
  return with_inputs(term, {left, weights, all_steps_of(inputs[2], end, axis)});
}

}  // namespace

absl::StatusOr<Computation> sink_loop_sums(const Computation& source, const CompileMode& /*mode*/) {
  return source.contains<SumSteps>() ? GraphRewriter(source).run(sink_if_sum_of_matmuls) : source;
}

}  // namespace lazuli
