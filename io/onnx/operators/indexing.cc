// Operators that go by the places of elements.
#include <algorithm>

#include "lazuli/io/onnx/operators/operators.h"

namespace lazuli::onnx_import {
namespace {

/// normalized_indices, where a known index that is out of range is refused now rather than in a run.
Value checked_indices(const Value& indices, int64_t size) {
  if (indices.is_float()) refuse("its indices are floats");
  for (const Number& index : indices.is_known() ? indices.numbers() : std::span<const Number>()) {
    if (index.integer() < -size || index.integer() >= size)
      refuse("index %d is out of range for an axis of %d", index.integer(), size);
  }
  return normalized_indices(indices, size);
}

Value gathered_elements(const Value& x, const Value& indices, int axis) {
  const Value places = checked_indices(indices, x.fixed_size(axis));
  bool is_known = x.is_known() && places.is_known() && places.rank() == x.rank() && !x.shape().batched();
  for (int other = 0; is_known && other < x.rank(); ++other)
    is_known = other == axis || (places.size(other) != kBatch && places.size(other) <= x.size(other));
  if (!is_known) return x.rearranged_as(gather(x.storage_tensor(), places.tensor(), axis));
  return Value::tabulate(x.graph(), x.type(), places.shape(), [&](Sizes place) {
    place[axis] = places.at(place).integer();
    return x.at(place);
  });
}

/// Whether the first coordinate is each sample's own place, which makes the batch one of GatherND's "batch_dims".
bool starts_with_own_sample(const Value& coordinates) {
  if (!coordinates.is_known() || !coordinates.shape().batched() || coordinates.size(-1) < 2) return false;
  const Value first = sliced(coordinates, coordinates.rank() - 1, 0, 1);
  return std::ranges::all_of(first.numbers(),
                             [](const Number& index) { return index == Number{1, Unit::kSampleIndex}; });
}

Outputs gathered_by_coordinates(In in) {
  const Value& x = in[0];
  const Value& coordinates = in[1];
  const int last = coordinates.axis(-1);
  const int64_t given = in.integer("batch_dims", 0);
  const int64_t count = coordinates.fixed_size(last);
  if (given < 0 || given > last || count < 1 || given + count > x.rank())
    refuse("%s cannot index %s", coordinates.shape().to_string(), x.shape().to_string());
  const int end = static_cast<int>(given + count);
  const int shared = given == 0 && x.shape().batched() && starts_with_own_sample(coordinates) ? 1 : given;

  // Looking each coordinate up in a table of offsets checks it against its own axis.
  Value offsets = scalar_value(in.graph, Type::kInt64, 0);
  for (int axis = shared; axis < end; ++axis) {
    const Value table =
        binary(Opcode::kMul, arange(in.graph, x.fixed_size(axis)), flattened_size(x.shape(), axis + 1, end));
    offsets = binary(Opcode::kAdd, offsets, gathered(table, sliced(coordinates, last, axis - given, 1), 0));
  }
  const Sizes& sizes = x.shape().sizes();
  const auto after_shared = [&](int64_t rows, int64_t width) {
    return with_axis(with_axis(Shape(Sizes(sizes.begin(), sizes.begin() + shared)), shared, rows), shared + 1, width);
  };
  const int64_t width = flattened_size(x.shape(), end, x.rank());
  const Value rows = reshaped(x, after_shared(flattened_size(x.shape(), shared, end), width));
  Sizes result = without_axis(coordinates.shape(), last).sizes();
  result.insert(result.end(), sizes.begin() + end, sizes.end());
  if (shared == 0) return reshaped(gathered(rows, offsets, 0), Shape(result));
  const Value places = reshaped(offsets, after_shared(flattened_size(offsets.shape(), shared, last), 1));
  return reshaped(gathered_elements(rows, expanded(places, {width}), shared), Shape(result));
}

Outputs one_hot(In in) {
  const int64_t depth = single_number(cast_to(in[1], Type::kInt64)).integer();
  const int axis = require(resolve_axis(in.integer("axis", -1), with_axis(in[0].shape(), 0, 1)));
  const Value given = reshaped(cast_to(in[0], Type::kInt64), with_axis(in[0].shape(), axis, 1));
  const Value is_hot = binary(Opcode::kEqual, in.opset < 11 ? given : normalized_indices(given, depth),
                              along_axis(arange(in.graph, depth), axis, given.rank()));
  const Value values = reshaped(in[2], {2});
  return selected(is_hot, sliced(values, 0, 1, 1), sliced(values, 0, 0, 1));
}

/// For the matrices of x: each element's column less its row.
Value diagonals_of(const Value& x) {
  return binary(Opcode::kSub, arange(x.graph(), x.fixed_size(-1)),
                along_axis(arange(x.graph(), x.fixed_size(-2)), 0, 2));
}

Outputs triangle(In in) {
  const Value diagonals = diagonals_of(in[0]);
  const Value edge = in.has(1) ? reshaped(in[1], {}) : scalar_value(in.graph, Type::kInt64, 0);
  const Value is_kept = in.flag("upper", true) ? binary(Opcode::kLessEqual, edge, diagonals)
                                               : binary(Opcode::kLessEqual, diagonals, edge);
  return selected(is_kept, in[0], in.scalar(0));
}

Outputs eye(In in) {
  return cast_to(binary(Opcode::kEqual, diagonals_of(in[0]), in.integer("k", 0)), in.get<Type>("dtype", in[0].type()));
}

constexpr auto kIndexing = std::to_array<Operator>({
    {"EyeLike", eye, "dtype k"},
    {"Gather", [](In in) -> Outputs { return gathered(in[0], in[1], in.axis(0)); }, "axis"},
    {"GatherElements", [](In in) -> Outputs { return gathered_elements(in[0], in[1], in.axis(0)); }, "axis"},
    {"GatherND", gathered_by_coordinates, "batch_dims"},
    {"OneHot", one_hot, "axis"},
    {"Trilu", triangle, "upper"},
});

}  // namespace

std::span<const Operator> indexing_operators() { return kIndexing; }

Value normalized_indices(const Value& indices, int64_t size) {
  const Value given = cast_to(indices, Type::kInt64);
  const Value integers = given.is_known() ? given : Value(given.tensor());
  const auto moved_in_graph = [&] {
    // Where f32 is exact it spares the device f64. The sum is chosen only where it is in range.
    const TensorRef floats = cast(integers.tensor(), size <= 1 << 24 ? DType::kF32 : DType::kF64);
    return Value(cast(floats + static_cast<double>(size), DType::kI32));
  };
  const Value moved = integers.is_known() ? binary(Opcode::kAdd, integers, size) : moved_in_graph();
  const Value result = selected(binary(Opcode::kLess, integers, 0),
                                selected(binary(Opcode::kLess, integers, -size), integers, moved), integers);
  // The error for an index that is out of range gives this name.
  const std::string name = indices.is_known() ? "" : indices.tensor().name();
  if (Graph graph = indices.graph(); !name.empty() && !graph.find(name + " (from 0)").valid())
    graph.name(name + " (from 0)", result.tensor());
  return result;
}

Value gathered(const Value& x, const Value& indices, int axis) {
  const Value places = checked_indices(indices, x.fixed_size(axis));
  const Sizes& sizes = x.shape().sizes();
  Sizes result(sizes.begin(), sizes.begin() + axis);
  result.insert(result.end(), places.shape().sizes().begin(), places.shape().sizes().end());
  result.insert(result.end(), sizes.begin() + axis + 1, sizes.end());
  const Shape shape(result);
  if (places.is_known() && (!shape.batched() || !places.shape().batched() || x.is_known())) {
    const Value sample = index_selected(x, axis, integers_of(places));
    return places.shape().batched() ? expanded(reshaped(sample, shape.at_batch(1)), shape) : reshaped(sample, shape);
  }
  if (axis > 0) {
    const Value list = reshaped(places, {flattened_size(places.shape(), 0, places.rank())});
    return reshaped(x.rearranged_as(index_select(x.storage_tensor(), list.tensor(), axis)), shape);
  }
  const Value table = reshaped(x, {sizes[0], flattened_size(x.shape(), 1, x.rank())});
  const TensorRef rows = embedding(places.tensor(), x.is_float() ? table.tensor() : table.wide_tensor());
  return reshaped(x.rearranged_as(x.is_float() || x.is_wide() ? rows : cast(rows, DType::kI32)), shape);
}

}  // namespace lazuli::onnx_import
