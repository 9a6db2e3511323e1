#include "lazuli/io/narrow_weights.h"

#include <algorithm>
#include <utility>

#include "lazuli/base/status.h"
#include "lazuli/base/text.h"
#include "lazuli/graph/graph_data.h"
#include "lazuli/ops/elementwise/cast.h"

namespace lazuli {
namespace {

/// Constants such as masks and tables of sines need their range and their digits.
bool is_matrix_of_weights(const Node& parameter) {
  return parameter.type.dtype == DType::kF32 && parameter.type.shape.rank() >= 2 &&
         parameter.imported.frozen_as != FrozenAs::kConstant;
}

}  // namespace

absl::StatusOr<Graph> with_narrow_weights(const Graph& graph, const Parameters& parameters, DType dtype) {
  LZ_RETURN_IF_ERROR(graph.status());
  if (!is_float(dtype) || !is_narrow(dtype))
    return invalid("weights can be narrowed to f16 or bf16, not %s", name_of(dtype));

  const auto is_or_will_be_narrow = [&](const Node& node) {
    return node.kind == NodeKind::kParameter && (node.type.dtype == dtype || is_matrix_of_weights(node));
  };
  if (std::ranges::none_of(GraphData::of(graph).nodes, is_or_will_be_narrow))
    return invalid("it has no f32 weights of two or more axes to round to %s", name_of(dtype));

  Graph result = graph.clone();
  GraphData& data = GraphData::of(result);
  auto nodes = std::exchange(data.nodes, {});
  data.named.clear();

  // For each old node, the new one that its readers take: its copy, or the cast of that.
  std::vector<int> replacements;
  for (Node& node : nodes) {
    const auto index = static_cast<int>(replacements.size());
    const bool is_parameter = node.kind == NodeKind::kParameter;
    const bool is_narrowed = is_parameter && is_matrix_of_weights(node) && std::ranges::count(data.outputs, index) == 0;
    if (is_narrowed) node.type.dtype = dtype;
    if (is_parameter) {
      LZ_ASSIGN_OR_RETURN(const Array values, parameters.get(node.name));
      LZ_ASSIGN_OR_RETURN(Array stored, within("parameter " + quote(node.name), values.as(node.type.dtype)));
      node.initial_values = std::make_shared<Array>(std::move(stored));
    }

    for (int& input : node.inputs) input = replacements[input];
    const TensorRef copy = data.append(std::move(node));
    replacements.push_back(GraphData::node_of(is_narrowed ? cast(copy, DType::kF32) : copy));
    LZ_RETURN_IF_ERROR(result.status());
  }

  for (int& output : data.outputs) output = replacements[output];
  if (data.loss != kNoNode) data.loss = replacements[data.loss];
  return result;
}

}  // namespace lazuli
