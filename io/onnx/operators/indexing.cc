// Operators that select elements by index, or by their position in a matrix.
#include <algorithm>

#include "lazuli/io/onnx/operators/operators.h"

namespace lazuli::onnx_import {
namespace {

/// Like normalized_indices, but a known index that is out of range is refused now, instead of failing a run.
Value checked_indices(const Value& indices, int64_t size) {
  if (indices.is_float()) refuse("its indices are floats");
  if (indices.is_known()) {
    for (const Number& index : indices.numbers()) {
      if (index.integer() < -size || index.integer() >= size)
        refuse("index %d is out of range for an axis of %d", index.integer(), size);
    }
  }
  return normalized_indices(indices, size);
}

/// Whether a GatherElements can be constant-folded. Shapes that do not fit are left to the graph, which reports them.
bool can_fold_gather(const Value& x, const Value& indices, int axis) {
  if (!x.is_known() || !indices.is_known() || indices.rank() != x.rank() || x.shape().batched()) return false;
  for (int other = 0; other < x.rank(); ++other) {
    if (other != axis && (indices.size(other) == kBatch || indices.size(other) > x.size(other))) return false;
  }
  return true;
}

/// ONNX's GatherElements, which is torch.gather.
Value gathered_elements(const Value& x, const Value& signed_indices, int axis) {
  const Value indices = checked_indices(signed_indices, x.fixed_size(axis));
  if (!can_fold_gather(x, indices, axis)) return x.rearranged_as(gather(x.storage_tensor(), indices.tensor(), axis));

  return Value::tabulate(x.graph(), x.type(), indices.shape(), [&](Sizes index) {
    index[axis] = indices.at(index).integer();
    return x.at(index);
  });
}

/// Whether the first coordinate is each sample's own index, as in x[arange(batch), i].
bool starts_with_own_sample(const Value& coordinates) {
  if (!coordinates.is_known() || !coordinates.shape().batched() || coordinates.size(-1) < 2) return false;

  const Value first = sliced(coordinates, coordinates.rank() - 1, 0, 1);
  const auto is_own_index = [](const Number& index) { return index == Number{1, Unit::kSampleIndex}; };
  return std::ranges::all_of(first.numbers(), is_own_index);
}

/// The axes of x fall into three groups: [batch axes..., indexed axes..., slice axes...]. The last axis of
/// `coordinates` has one coordinate for each indexed axis. This flattens x to [batch axes..., rows, width], turns each
/// tuple of coordinates into the number of a row, and gathers those rows.
Outputs translate_gather_nd(In in) {
  const Value& x = in[0];
  const Value& coordinates = in[1];
  const int tuple_axis = coordinates.axis(-1);
  const int64_t batch_dims = in.integer("batch_dims", 0);
  const int64_t tuple_size = coordinates.fixed_size(tuple_axis);
  if (batch_dims < 0 || batch_dims > tuple_axis || tuple_size < 1 || batch_dims + tuple_size > x.rank())
    refuse("%s cannot index %s", coordinates.shape().to_string(), x.shape().to_string());

  // The indexed axes are [begin, end). Our batch cannot be indexed, but if each sample indexes itself, it is a batch
  // axis.
  const bool indexes_own_sample = batch_dims == 0 && x.shape().batched() && starts_with_own_sample(coordinates);
  const int begin = indexes_own_sample ? 1 : static_cast<int>(batch_dims);
  const int end = static_cast<int>(batch_dims + tuple_size);

  // Looking a coordinate up in a table, instead of multiplying it by the stride, checks it against its own axis.
  Value rows = scalar_value(in.graph, Type::kInt64, 0);
  for (int axis = begin; axis < end; ++axis) {
    const int64_t stride = flattened_size(x.shape(), axis + 1, end);
    const Value offsets = binary(Opcode::kMul, arange(in.graph, x.fixed_size(axis)), stride);
    const Value coordinate = sliced(coordinates, tuple_axis, axis - batch_dims, 1);
    rows = binary(Opcode::kAdd, rows, gathered(offsets, coordinate, 0));
  }

  const Sizes& sizes = x.shape().sizes();
  const auto batch_of_matrices = [&](int64_t height, int64_t width) {
    Sizes result(sizes.begin(), sizes.begin() + begin);
    result.insert(result.end(), {height, width});
    return Shape(result);
  };
  const int64_t width = flattened_size(x.shape(), end, x.rank());
  const Value table = reshaped(x, batch_of_matrices(flattened_size(x.shape(), begin, end), width));

  Sizes result_sizes = without_axis(coordinates.shape(), tuple_axis).sizes();
  result_sizes.insert(result_sizes.end(), sizes.begin() + end, sizes.end());
  if (begin == 0) return reshaped(gathered(table, rows, 0), Shape(result_sizes));

  // With batch axes, each matrix has its own rows, which takes a GatherElements with an index for every column.
  const Value row_column = reshaped(rows, batch_of_matrices(flattened_size(rows.shape(), begin, tuple_axis), 1));
  return reshaped(gathered_elements(table, expanded(row_column, {width}), begin), Shape(result_sizes));
}

/// The inputs are the indices, the depth, and the pair [off value, on value].
Outputs translate_one_hot(In in) {
  const int64_t depth = single_number(cast_to(in[1], Type::kInt64)).integer();
  const int axis = require(resolve_axis(in.integer("axis", -1), with_axis(in[0].shape(), 0, 1)));
  const Value given = reshaped(cast_to(in[0], Type::kInt64), with_axis(in[0].shape(), axis, 1));

  // Negative indices count from the end only since opset 11.
  const Value classes = along_axis(arange(in.graph, depth), axis, given.rank());
  const Value indices = in.opset < 11 ? given : normalized_indices(given, depth);
  const Value is_hot = binary(Opcode::kEqual, indices, classes);

  const Value values = reshaped(in[2], {2});
  const Value off = sliced(values, 0, 0, 1);
  const Value on = sliced(values, 0, 1, 1);
  return selected(is_hot, on, off);
}

/// For each element of the matrices in x, its column minus its row, which is the number of its diagonal.
Value diagonal_numbers(const Value& x) {
  const Value rows = along_axis(arange(x.graph(), x.fixed_size(-2)), 0, 2);
  const Value columns = arange(x.graph(), x.fixed_size(-1));
  return binary(Opcode::kSub, columns, rows);
}

Outputs translate_trilu(In in) {
  const Value diagonals = diagonal_numbers(in[0]);
  const Value edge = in.has(1) ? reshaped(in[1], {}) : scalar_value(in.graph, Type::kInt64, 0);
  const Value is_kept = in.flag("upper", true) ? binary(Opcode::kLessEqual, edge, diagonals)
                                               : binary(Opcode::kLessEqual, diagonals, edge);
  return selected(is_kept, in[0], in.scalar(0));
}

Outputs translate_eye_like(In in) {
  const Value is_on_diagonal = binary(Opcode::kEqual, diagonal_numbers(in[0]), in.integer("k", 0));
  return cast_to(is_on_diagonal, in.get<Type>("dtype", in[0].type()));
}

/// indices + size, for indices that are not known. The sum is used only where it is below `size`, so f32 is exact
/// unless the axis is very long. That lets devices without f64 run most models.
Value add_size_in_graph(const Value& indices, int64_t size) {
  const TensorRef floats = cast(indices.tensor(), size <= (1 << 24) ? DType::kF32 : DType::kF64);
  return cast(floats + static_cast<double>(size), DType::kI32);
}

constexpr auto kIndexing = std::to_array<Operator>({
    {"EyeLike", translate_eye_like, "dtype k"},
    {"Gather", [](In in) -> Outputs { return gathered(in[0], in[1], in.axis(0)); }, "axis"},
    {"GatherElements", [](In in) -> Outputs { return gathered_elements(in[0], in[1], in.axis(0)); }, "axis"},
    {"GatherND", translate_gather_nd, "batch_dims"},
    {"OneHot", translate_one_hot, "axis"},
    {"Trilu", translate_trilu, "upper"},
});

}  // namespace

std::span<const Operator> indexing_operators() { return kIndexing; }

Value normalized_indices(const Value& indices, int64_t size) {
  // tensor() narrows wide indices to i32 once, so that all further steps work in i32.
  const Value given = cast_to(indices, Type::kInt64);
  const Value integers = given.is_known() ? given : Value(given.tensor());

  const Value shifted = integers.is_known() ? binary(Opcode::kAdd, integers, size) : add_size_in_graph(integers, size);
  const Value if_negative = selected(binary(Opcode::kLess, integers, -size), integers, shifted);
  const Value result = selected(binary(Opcode::kLess, integers, 0), if_negative, integers);

  // Name the result after the indices, since the error for an index that is out of range gives this name.
  const std::string name = indices.is_known() ? "" : indices.tensor().name();
  if (Graph graph = indices.graph(); !name.empty() && !graph.find(name + " (from 0)").valid())
    graph.name(name + " (from 0)", result.tensor());
  return result;
}

Value gathered(const Value& x, const Value& indices, int axis) {
  const Value checked = checked_indices(indices, x.fixed_size(axis));

  // The result has the shape of x, with that of the indices in place of `axis`.
  const Sizes& sizes = x.shape().sizes();
  Sizes result_sizes(sizes.begin(), sizes.begin() + axis);
  result_sizes.insert(result_sizes.end(), checked.shape().sizes().begin(), checked.shape().sizes().end());
  result_sizes.insert(result_sizes.end(), sizes.begin() + axis + 1, sizes.end());
  const Shape shape(result_sizes);

  // Known indices are the same for all samples. If they are batched, one sample's result is repeated.
  const bool has_batched_indices = checked.shape().batched();
  if (checked.is_known() && (!shape.batched() || !has_batched_indices || x.is_known())) {
    const Value sample = index_selected(x, axis, integers_of(checked));
    return has_batched_indices ? expanded(reshaped(sample, shape.at_batch(1)), shape) : reshaped(sample, shape);
  }

  if (axis > 0) {
    const Value list = reshaped(checked, {flattened_size(checked.shape(), 0, checked.rank())});
    return reshaped(x.rearranged_as(index_select(x.storage_tensor(), list.tensor(), axis)), shape);
  }

  // Along the first axis, this is a look-up in an embedding table, which must hold floats.
  const Value table = reshaped(x, {sizes[0], flattened_size(x.shape(), 1, x.rank())});
  const TensorRef rows = embedding(checked.tensor(), x.is_float() ? table.tensor() : table.wide_tensor());
  const bool is_stored_in_i32 = !x.is_float() && !x.is_wide();
  return reshaped(x.rearranged_as(is_stored_in_i32 ? cast(rows, DType::kI32) : rows), shape);
}

}  // namespace lazuli::onnx_import
