// Operators that write elements by index.
#include <algorithm>

#include "lazuli/graph/graph_data.h"
#include "lazuli/io/onnx/operators/operators.h"
#include "lazuli/ops/shape/sum_to.h"

namespace lazuli::onnx_import {
namespace {

ScatterReduction reduction_of(In in) {
  const std::string name = in.text("reduction", "none");
  return static_cast<ScatterReduction>(std::ranges::find(kScatterReductionNames, name) -
                                       kScatterReductionNames.begin());
}

Value with_equal_shape(Value x, const Shape& shape) {
  if (x.rank() != shape.rank()) refuse("the updates %s should be %s", x.shape().to_string(), shape.to_string());
  for (int axis = 0; axis < x.rank(); ++axis) x = with_equal_size(x, axis, shape.dim(axis));
  return x;
}

/// If `indices` only repeat one list along the other axes of x, as those of message passing do, returns that list.
std::optional<Value> repeated_list(const Value& indices, const Value& x, int axis) {
  if (indices.is_known() || operation_as<Broadcast>(indices.tensor()) == nullptr) return std::nullopt;
  const Value own = indices.rearranged_as(GraphData::input_of(indices.tensor(), 0));
  const Dim length = indices.size(axis);
  const bool is_list = own.shape() == with_size(Shape(Sizes(x.rank(), 1)), axis, length);
  if (!is_list || indices.shape() != with_size(x.shape(), axis, length)) return std::nullopt;
  return reshaped(own, {length});
}

Value scattered_elements(const Value& x, const Value& indices, const Value& updates, int axis,
                         ScatterReduction reduction) {
  // Exporters write scatter_add with indices that are smaller than the updates, of which PyTorch ignores the rest.
  Value used = updates;
  for (int each = 0; each < std::min(used.rank(), indices.rank()); ++each) {
    if (is_less(indices.size(each), used.size(each))) used = sliced(used, each, 0, indices.size(each));
  }
  const std::optional<Value> list = repeated_list(indices, x, axis);
  const std::array tensors = {x.tensor(), checked_indices(list.value_or(indices), x.size(axis)).tensor(),
                              with_equal_shape(used, indices.shape()).tensor()};
  return x.rearranged_as((list ? index_scatter : scatter)(tensors[0], tensors[1], tensors[2], axis, reduction));
}

Outputs translate_scatter_elements(In in) {
  return scattered_elements(in[0], in[1], in[2], in.axis(0), reduction_of(in));
}

/// The last axis of the indices has a coordinate for each of the first axes of x, which are flattened into rows.
Outputs translate_scatter_nd(In in) {
  const Value& x = in[0];
  const Value& coordinates = in[1];
  const int64_t tuple_size = coordinates.fixed_size(-1);
  if (tuple_size < 1 || tuple_size > x.rank())
    refuse("%s cannot index %s", coordinates.shape().to_string(), x.shape().to_string());
  const auto indexed = static_cast<int>(tuple_size);

  Sizes of_updates = without_axis(coordinates.shape(), coordinates.axis(-1)).sizes();
  const Dim count = Shape(of_updates).count();
  of_updates.insert(of_updates.end(), x.shape().sizes().begin() + indexed, x.shape().sizes().end());
  const Dim width = flattened_size(x.shape(), indexed, x.rank());

  const Value table = reshaped(x, {flattened_size(x.shape(), 0, indexed), width});
  const Value rows = reshaped(checked_indices(row_numbers(coordinates, x.shape(), 0, indexed), table.size(0)), {count});
  const Value updates = reshaped(with_equal_shape(in[2], Shape(of_updates)), {count, width});
  const std::array tensors = {table.tensor(), rows.tensor(), updates.tensor()};
  return reshaped(x.rearranged_as(index_scatter(tensors[0], tensors[1], tensors[2], 0, reduction_of(in))), x.shape());
}

/// Writes each sample's update into its cache of a fixed length, from that sample's own position on.
Outputs translate_tensor_scatter(In in) {
  const Value& cache = in[0];
  const int axis = in.axis(-2);
  Value places = along_axis(iota(in.graph, in[1].size(axis)), axis, cache.rank());
  if (in.has(2)) places = places + along_axis(in[2], 0, cache.rank());
  if (in.text("mode", "linear") == "circular")
    places = floored_remainder(places, size_value(in.graph, cache.size(axis)));
  return scattered_elements(cache, expanded(places, in[1].shape()), in[1], axis, ScatterReduction::kNone);
}

constexpr auto kScatterOperators = std::to_array<Operator>({
    {"Scatter", translate_scatter_elements, "axis"},
    {"ScatterElements", translate_scatter_elements, "axis reduction=none|add|mul|max|min"},
    {"ScatterND", translate_scatter_nd, "reduction=none|add|mul|max|min"},
    {"TensorScatter", translate_tensor_scatter, "axis mode=linear|circular"},
});

}  // namespace

std::span<const Operator> scatter_operators() { return kScatterOperators; }

}  // namespace lazuli::onnx_import
