#include "lazuli/compiler/row_nodes.h"

#include <algorithm>
#include <numeric>

#include "lazuli/device/tensor/shape_rules.h"
#include "lazuli/graph/basic_operations.h"
#include "lazuli/graph/free_dimensions.h"
#include "lazuli/ops/linear/matmul.h"
#include "lazuli/ops/nn/composites.h"
#include "lazuli/ops/reduction/reduce.h"

namespace lazuli {
namespace {

Sizes leading_sizes(const Shape& shape) {
  Sizes sizes = shape.sizes();
  while (!sizes.empty() && Dim(sizes.back()).is_fixed()) sizes.pop_back();
  return sizes;
}

/// Whether a constant that is broadcast to `rank` axes is the same for all rows.
bool is_same_for_all_rows(const Shape& constant, int rank, int row_axes) {
  const int overlap = std::max(constant.rank() - (rank - row_axes), 0);
  return std::all_of(constant.sizes().begin(), constant.sizes().begin() + overlap,
                     [](int64_t size) { return size == 1; });
}

/// Whether an operation on rows that are more than samples needs no attribute changed to take them as samples. Nor may
/// it check integers, since the error would name the wrong row.
bool works_within_rows(const GraphData& graph, const Node& node, const std::vector<bool>& is_constant, int row_axes) {
  const int rank = node.type.shape.rank();
  if (!is_float(node.type.dtype) || rank == row_axes) return false;
  if (is_a<Matmul>(node)) return is_constant[node.inputs[1]] && graph.nodes[node.inputs[1]].type.shape.rank() == 2;
  if (const auto* const reduce = operation_as<Reduce>(node)) {
    const Shape& x = graph.nodes[node.inputs[0]].type.shape;
    return std::ranges::all_of(reduce->axes(), [&](int64_t axis) { return from_front(axis, x) >= row_axes; });
  }

  const auto lines_up = [&](int input) {
    const Shape& shape = graph.nodes[input].type.shape;
    return is_constant[input] ? is_same_for_all_rows(shape, rank, row_axes) : shape.rank() == rank;
  };
  return (node.operation->is_elementwise || is_a<RowNormLayer, Identity>(node)) &&
         std::ranges::all_of(node.inputs, lines_up);
}

bool treats_rows_alike(const GraphData& graph, const Node& node, const std::vector<bool>& is_constant) {
  const Sizes rows = leading_sizes(node.type.shape);
  if (rows.empty() || node.inputs.empty() || node.operation->is_custom || is_tuple(node) || is_a<GetResult>(node))
    return false;

  // The number of rows is taken from a tensor that another segment has written, so an input of the program will not do.
  const auto has_same_rows = [&](int input) {
    const Node& operand = graph.nodes[input];
    return is_constant[input] || (operand.kind != NodeKind::kInput && leading_sizes(operand.type.shape) == rows);
  };
  const auto has_rows = [&](int input) { return !is_constant[input]; };
  if (!std::ranges::all_of(node.inputs, has_same_rows) || std::ranges::none_of(node.inputs, has_rows)) return false;
  if (rows != Sizes{kBatch}) return works_within_rows(graph, node, is_constant, static_cast<int>(rows.size()));

  Dims dims;
  add_dims_to(dims, node);
  return dims.size() == 1 && !needs_batch_size(node);
}

/// The representative of a group, in a union-find forest.
int group_of(std::vector<int>& parents, int node) {
  while (parents[node] != node) node = parents[node] = parents[parents[node]];
  return node;
}

}  // namespace

RowNodes::RowNodes(const Computation& source) {
  const GraphData& graph = GraphData::of(source.graph);
  const std::vector<int> uses = source.count_uses();
  is_constant.resize(graph.size());
  rows.resize(graph.size());
  std::vector<int> parents(graph.size());
  std::iota(parents.begin(), parents.end(), 0);

  for (int index = 0; index < graph.size(); ++index) {
    const Node& node = graph.nodes[index];
    if (uses[index] == 0 || node.kind == NodeKind::kInput) continue;
    Dims dims;
    add_dims_to(dims, node);
    is_constant[index] =
        dims.empty() && std::ranges::all_of(node.inputs, [&](int input) -> bool { return is_constant[input]; });
    if (is_constant[index] || !treats_rows_alike(graph, node, is_constant)) continue;

    rows[index] = leading_sizes(node.type.shape);
    for (const int input : node.inputs) {
      if (!rows[input].empty()) parents[group_of(parents, input)] = group_of(parents, index);
    }
  }

  // The others, such as the scaling of attention's scores, are better fused with their neighbours.
  std::vector<bool> has_weights(graph.size());
  for (int index = 0; index < graph.size(); ++index) {
    const Node& node = graph.nodes[index];
    if (!rows[index].empty() && is_a<Matmul>(node) && is_constant[node.inputs[1]])
      has_weights[group_of(parents, index)] = true;
  }
  for (int index = 0; index < graph.size(); ++index) {
    if (!has_weights[group_of(parents, index)]) rows[index].clear();
  }
}

}  // namespace lazuli
