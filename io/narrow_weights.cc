#include "lazuli/io/narrow_weights.h"

#include <algorithm>
#include <set>
#include <utility>

#include "lazuli/base/status.h"
#include "lazuli/base/text.h"
#include "lazuli/graph/basic_operations.h"
#include "lazuli/graph/graph_data.h"
#include "lazuli/io/block_quantization.h"
#include "lazuli/ops/elementwise/cast.h"
#include "lazuli/ops/linear/matmul.h"
#include "lazuli/ops/quantized/quantize.h"
#include "lazuli/ops/shape/concat.h"
#include "lazuli/ops/shape/reshape.h"
#include "lazuli/ops/sparse/embedding.h"

namespace lazuli {
namespace {

/// Constants such as masks and tables of sines need their range and their digits.
bool is_matrix_of_weights(const Node& node, DType dtype) {
  const Shape& shape = node.type.shape;
  if (node.kind != NodeKind::kParameter || node.type.dtype != DType::kF32 || shape.rank() < 2) return false;
  if (node.imported.frozen_as == FrozenAs::kConstant) return false;
  // Blocks would not shrink a small weight, and an optional input has to keep its type and its shape.
  constexpr int64_t kMinQuantizedElements = 1024;
  return dtype != DType::kI8 || (shape.elements() >= kMinQuantizedElements && !node.imported.input);
}

/// The matrices that are best stored transposed, so that each block lies along the depth of their matmul.
std::set<int> find_right_factors(const GraphData& graph) {
  std::set<int> found;
  for (const Node& node : graph.nodes) {
    if (is_a<Matmul>(node) && graph.nodes[node.inputs[1]].type.shape.rank() == 2)
      found.insert(behind_copies(graph, node.inputs[1]));
  }
  for (const Node& node : graph.nodes) {
    if (is_a<Embedding>(node)) found.erase(behind_copies(graph, node.inputs[1]));
  }
  return found;
}

/// Adds the two parameters that stand for `weights`, and returns their floats in its shape.
absl::StatusOr<TensorRef> add_in_blocks(GraphData& graph, const std::string& name, const Array& values,
                                        bool transposes) {
  LZ_ASSIGN_OR_RETURN(const QuantizedBlocks quantized, quantize_blocks(values, transposes));
  const auto add = [&](const std::string& part_name, const Array& part) {
    return graph.append({.kind = NodeKind::kParameter,
                         .type = part.type(),
                         .name = part_name,
                         .initial_values = std::make_shared<Array>(part)});
  };
  const TensorRef steps = add(name, quantized.steps);
  const TensorRef padded = dequantize_blocks(steps, add(name + ".scales", quantized.scales));

  const int64_t depth = values.shape().elements() / padded.shape()[0];
  const TensorRef rows = depth == padded.shape()[1] ? padded : slice(padded, 1, 0, depth);
  if (transposes) return transpose(rows, {1, 0});
  return rows.shape() == values.shape() ? rows : reshape(rows, values.shape());
}

}  // namespace

absl::StatusOr<Graph> with_narrow_weights(const Graph& graph, const Parameters& parameters, DType dtype) {
  LZ_RETURN_IF_ERROR(graph.status());
  const GraphData& source = GraphData::of(graph);
  if (dtype != DType::kF16 && dtype != DType::kBf16 && dtype != DType::kI8)
    return invalid("weights can be narrowed to f16, bf16 or i8, not %s", name_of(dtype));

  const auto is_or_will_be_narrow = [&](const Node& node) {
    return (node.kind == NodeKind::kParameter && node.type.dtype == dtype) || is_matrix_of_weights(node, dtype);
  };
  if (std::ranges::none_of(source.nodes, is_or_will_be_narrow))
    return invalid("it has no f32 weights of two or more axes%s to round to %s",
                   dtype == DType::kI8 ? " and 1,024 or more elements" : "", name_of(dtype));

  if (dtype == DType::kI8 && !source.export_layout.tensors.empty())
    return invalid("it has an export layout, which needs its weights as floats; exporting rounds those");

  Graph result = graph.clone();
  GraphData& data = GraphData::of(result);
  data.nodes.clear();
  data.named.clear();
  data.dims.clear();
  data.measurements.clear();
  const std::set<int> right_factors = find_right_factors(source);

  const auto add_parameter = [&](int index) -> absl::StatusOr<TensorRef> {
    Node node = source.nodes[index];
    LZ_ASSIGN_OR_RETURN(const Array values, parameters.get(node.name));
    bool is_narrowed = is_matrix_of_weights(node, dtype) && std::ranges::count(data.outputs, index) == 0;
    if (dtype == DType::kI8 && is_narrowed) {
      if (source.named.contains(node.name + ".scales")) return invalid("the name for its scales is taken");
      // Rows much shorter than a block would be mostly padding.
      const bool transposes = right_factors.contains(index);
      if (values.shape().elements() / values.shape()[transposes ? 1 : 0] >= kScaledBlock / 2)
        return add_in_blocks(data, node.name, values, transposes);
      is_narrowed = false;
    }

    if (is_narrowed) node.type.dtype = dtype;
    LZ_ASSIGN_OR_RETURN(Array stored, values.as(node.type.dtype));
    node.initial_values = std::make_shared<Array>(std::move(stored));
    const TensorRef parameter = data.append(std::move(node));
    return is_narrowed ? cast(parameter, DType::kF32) : parameter;
  };

  // For each old node, the new one that its readers take: its copy, or the floats of that.
  std::vector<int> replacements;
  for (Node node : source.nodes) {
    TensorRef replacement;
    if (node.kind == NodeKind::kParameter) {
      LZ_ASSIGN_OR_RETURN(
          replacement, within("parameter " + quote(node.name), add_parameter(static_cast<int>(replacements.size()))));
    } else {
      for (int& input : node.inputs) input = replacements[input];
      replacement = data.append(std::move(node));
    }
    LZ_RETURN_IF_ERROR(result.status());
    replacements.push_back(GraphData::node_of(replacement));
  }

  for (int& output : data.outputs) output = replacements[output];
  for (GraphData::Update& state : data.kept) state = {replacements[state.state], replacements[state.value]};
  if (data.loss != kNoNode) data.loss = replacements[data.loss];
  return result;
}

}  // namespace lazuli
