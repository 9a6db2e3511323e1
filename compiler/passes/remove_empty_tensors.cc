#include "lazuli/compiler/passes/remove_empty_tensors.h"

#include <algorithm>
#include <cmath>

#include "lazuli/compiler/passes/decompose_composites.h"
#include "lazuli/compiler/rewrite/graph_rewriter.h"
#include "lazuli/device/kernel/host_operations.h"
#include "lazuli/graph/basic_operations.h"
#include "lazuli/graph/loop.h"
#include "lazuli/ops/linear/matmul.h"
#include "lazuli/ops/nn/attention_operation.h"
#include "lazuli/ops/nn/convolution_operation.h"
#include "lazuli/ops/reduction/first_maximum.h"
#include "lazuli/ops/reduction/reduce.h"
#include "lazuli/ops/shape/append.h"
#include "lazuli/ops/shape/border.h"
#include "lazuli/ops/shape/concat.h"
#include "lazuli/ops/shape/sum_to.h"
#include "lazuli/ops/sparse/embedding.h"
#include "lazuli/ops/sparse/sparse_matmul.h"

namespace lazuli {
namespace {

bool has_no_elements(const Shape& shape) { return std::ranges::count(shape.sizes(), 0) > 0; }

/// The value of all elements of a node that has an empty input, if it is one.
std::optional<Exact> value_from_nothing(const TensorRef& tensor) {
  const Node& node = GraphData::node_behind(tensor);
  const auto is_empty = [&](int input) { return has_no_elements(GraphData::input_of(tensor, input).shape()); };

  if (const auto* const reduce = operation_as<Reduce>(node)) {
    if (reduce->kind() == ReduceKind::kMax) return -INFINITY;
    return reduce->kind() == ReduceKind::kSum ? 0 : NAN;
  }
  if (const auto* const pad = operation_as<Pad>(node)) return pad->value();
  if (const auto* const on_host = operation_as<HostOperation>(node)) return on_host->result_of_nothing();
  if (is_a<FirstMaximum>(node)) return -INFINITY;

  const bool sums_no_terms = node.kind == NodeKind::kGradient ||
                             is_a<Matmul, SumTo, Convolution, EmbeddingBackward, StepSlice>(node) ||
                             (is_a<SparseMatmul>(node) && is_empty(0)) || (is_a<Attention>(node) && is_empty(2));
  return sums_no_terms ? std::optional(0) : std::nullopt;
}

TensorRef without_empty_inputs(const TensorRef& tensor, const CompileMode& mode) {
  GraphData& graph = *GraphData::of(tensor);
  std::vector<TensorRef> inputs = inputs_of(tensor);
  if (has_no_elements(tensor.shape()) && !is_tuple(GraphData::node_behind(tensor)))
    return add_constant(graph, 0, tensor.type());

  const auto empty = std::ranges::find_if(inputs, has_no_elements, &TensorRef::shape);
  if (empty == inputs.end() || operation_as<LoopEnd>(tensor) != nullptr) return {};
  if (operation_as<Composite>(tensor) != nullptr) return decompose_if_composite(tensor, mode);
  if (const std::optional<Exact> value = value_from_nothing(tensor)) return add_constant(graph, *value, tensor.type());

  if (operation_as<Append>(tensor) != nullptr) return identity(empty == inputs.begin() ? inputs[1] : inputs[0]);
  if (const auto* const concat = operation_as<Concat>(tensor)) {
    std::erase_if(inputs, [](const TensorRef& part) { return has_no_elements(part.shape()); });
    return lazuli::concat(inputs, concat->axis());
  }
  const auto has_no_steps = [&](int loop) { return operation_as<LoopBegin>(graph.nodes[loop])->length() == 0; };
  if (std::ranges::any_of(GraphData::node_behind(tensor).loops, has_no_steps))
    return add_constant(graph, 0, tensor.type());
  graph.failure = error(absl::StatusCode::kOutOfRange, "it has no result for an input without elements, %s",
                        empty->type().to_string());
  return {};
}

}  // namespace

absl::StatusOr<Computation> remove_empty_tensors(const Computation& source, const CompileMode& mode) {
  const auto is_empty = [](const Node& node) { return has_no_elements(node.type.shape); };
  if (std::ranges::none_of(GraphData::of(source.graph).nodes, is_empty)) return source;

  const auto rule = [&](const TensorRef& node) { return without_empty_inputs(node, mode); };
  return GraphRewriter(source).run(rule, /*rule_for_new_nodes=*/rule);
}

}  // namespace lazuli
