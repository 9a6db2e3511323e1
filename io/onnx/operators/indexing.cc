// Operators that select elements by index, or by their position in a matrix.
#include <algorithm>

#include "lazuli/graph/basic_operations.h"
#include "lazuli/graph/graph_data.h"
#include "lazuli/io/onnx/operators/operators.h"
#include "lazuli/ops/elementwise/conversion.h"
#include "lazuli/ops/shape/sum_to.h"

namespace lazuli::onnx_import {
namespace {

/// Whether a GatherElements can be constant-folded. Shapes that do not fit are left to the graph, which reports them.
bool can_fold_gather(const Value& x, const Value& indices, int axis) {
  if (!x.is_known() || !indices.is_known() || indices.is_symbolic() || indices.rank() != x.rank()) return false;
  for (int other = 0; other < x.rank(); ++other) {
    if (other != axis && is_less(x.size(other), indices.size(other))) return false;
  }
  return true;
}

/// Whether all elements of each sample of x are the index of that sample.
bool is_own_sample_index(const TensorRef& x) {
  const Node& node = GraphData::node_behind(x);
  if (!x.shape().batched() || node.operation == nullptr || node.operation->crosses_samples) return false;
  if (kind_name(node) == "arange") return true;
  const bool keeps_values =
      is_a<Reshape, Broadcast, Copy>(node) || (is_a<Cast>(node) && node.type.dtype == DType::kI64);
  return keeps_values && is_own_sample_index(GraphData::input_of(x, 0));
}

/// If the first coordinate is each sample's own index, as in x[arange(batch), i], this gives the others. Leaving it out
/// keeps the samples apart, so that one program serves all batch sizes.
std::optional<Value> after_own_sample(const Value& coordinates) {
  if (coordinates.is_known()) return std::nullopt;
  TensorRef joined = coordinates.tensor();
  while (operation_as<Copy>(joined) != nullptr) joined = GraphData::input_of(joined, 0);
  if (operation_as<Concat>(joined) == nullptr) return std::nullopt;

  const std::vector<TensorRef> parts = inputs_of(joined);
  const bool is_first = parts[0].shape() == with_size(joined.shape(), coordinates.axis(-1), 1);
  if (parts.size() < 2 || !is_first || !is_own_sample_index(parts[0])) return std::nullopt;
  return concatenated(std::vector<Value>(parts.begin() + 1, parts.end()), coordinates.axis(-1));
}

/// The axes of x fall into three groups: [batch axes..., indexed axes..., slice axes...]. The last axis of
/// `coordinates` has one coordinate for each indexed axis. This flattens x to [batch axes..., rows, width], turns each
/// tuple of coordinates into the number of a row, and gathers those rows.
Outputs translate_gather_nd(In in) {
  const Value& x = in[0];
  const int64_t given_batch_dims = in.integer("batch_dims", 0);
  const std::optional<Value> rest =
      given_batch_dims == 0 && x.shape().batched() ? after_own_sample(in[1]) : std::nullopt;
  const Value coordinates = rest.value_or(in[1]);
  const int tuple_axis = coordinates.axis(-1);
  const int64_t batch_dims = rest ? 1 : given_batch_dims;
  const int64_t tuple_size = coordinates.fixed_size(tuple_axis);
  if (batch_dims < 0 || batch_dims > tuple_axis || tuple_size < 1 || batch_dims + tuple_size > x.rank())
    refuse("%s cannot index %s", coordinates.shape().to_string(), x.shape().to_string());

  // The indexed axes are [begin, end).
  const int begin = static_cast<int>(batch_dims);
  const int end = static_cast<int>(batch_dims + tuple_size);

  const Value rows = row_numbers(coordinates, x.shape(), begin, end);

  const Sizes& sizes = x.shape().sizes();
  const auto batch_of_matrices = [&](Dim height, Dim width) {
    Sizes result(sizes.begin(), sizes.begin() + begin);
    result.insert(result.end(), {height.size(), width.size()});
    return Shape(result);
  };
  const Dim width = flattened_size(x.shape(), end, x.rank());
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
  const Dim depth = in.size(1);
  const int axis = require(resolve_axis(in.integer("axis", -1), with_axis(in[0].shape(), 0, 1)));
  const Value given = reshaped(cast_to(in[0], Type::kInt64), with_axis(in[0].shape(), axis, 1));

  // Negative indices count from the end only since opset 11.
  const Value classes = along_axis(iota(in.graph, depth), axis, given.rank());
  const Value indices = in.opset < 11 ? given : normalized_indices(given, depth);
  const Value is_hot = binary(Opcode::kEqual, indices, classes);

  const Value values = reshaped(in[2], {2});
  const Value off = sliced(values, 0, 0, 1);
  const Value on = sliced(values, 0, 1, 1);
  return selected(is_hot, on, off);
}

/// For each element of the matrices in x, its column minus its row, which is the number of its diagonal.
Value diagonal_numbers(const Value& x) {
  const Value rows = along_axis(iota(x.graph(), x.size(-2)), 0, 2);
  const Value columns = iota(x.graph(), x.size(-1));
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

/// Reverses the first elements of each sequence, as many as its length says.
Outputs translate_reverse_sequence(In in) {
  const Value& x = in[0];
  const int time_axis = x.axis(in.integer("time_axis", 0));
  const Value steps = along_axis(iota(in.graph, x.size(time_axis)), time_axis, x.rank());
  const Value lengths = along_axis(cast_to(in[1], Type::kInt64), x.axis(in.integer("batch_axis", 1)), x.rank());
  const Value sources = selected(binary(Opcode::kLess, steps, lengths), lengths - steps - 1, steps);
  return gathered_elements(x, expanded(sources, x.shape()), time_axis);
}

constexpr auto kIndexing = std::to_array<Operator>({
    {"EyeLike", translate_eye_like, "dtype k"},
    {"Gather", [](In in) -> Outputs { return gathered(in[0], in[1], in.axis(0)); }, "axis"},
    {"GatherElements", [](In in) -> Outputs { return gathered_elements(in[0], in[1], in.axis(0)); }, "axis"},
    {"GatherND", translate_gather_nd, "batch_dims"},
    {"OneHot", translate_one_hot, "axis"},
    {"ReverseSequence", translate_reverse_sequence, "batch_axis time_axis"},
    {"Trilu", translate_trilu, "upper"},
});

}  // namespace

std::span<const Operator> indexing_operators() { return kIndexing; }

Value normalized_indices(const Value& indices, Dim size) {
  Value integers = cast_to(indices, indices.type() == Type::kInt32 ? Type::kInt32 : Type::kInt64);
  const Value count = scalar_value(indices.graph(), integers.type(), Number::of_size(size));
  if (integers.is_known() && std::ranges::all_of(integers.numbers(), &Number::is_nonnegative)) return integers;

  // A known index into a free axis has to stay known, so its range is left to the slice that takes it.
  const Value shifted = integers + count;
  const bool stays_known = integers.uniform() && integers.shape().count() == 1 && !size.is_fixed();
  const Value if_negative = stays_known ? shifted : selected(binary(Opcode::kLess, shifted, 0), integers, shifted);
  Value result = selected(binary(Opcode::kLess, integers, 0), if_negative, integers);

  // Name the result after the indices, since the error for an index that is out of range gives this name.
  const std::string name = indices.is_known() ? "" : indices.tensor().name();
  if (Graph graph = indices.graph(); !name.empty() && !graph.find(name + " (from 0)").valid())
    graph.name(name + " (from 0)", result.tensor());
  return result;
}

Value gathered(const Value& x, const Value& indices, int axis) {
  const Value checked = checked_indices(indices, x.size(axis));

  // The result has the shape of x, with that of the indices in place of `axis`.
  const Sizes& sizes = x.shape().sizes();
  Sizes result_sizes(sizes.begin(), sizes.begin() + axis);
  result_sizes.insert(result_sizes.end(), checked.shape().sizes().begin(), checked.shape().sizes().end());
  result_sizes.insert(result_sizes.end(), sizes.begin() + axis + 1, sizes.end());
  const Shape shape(result_sizes);

  if (axis > 0 || checked.is_known()) {
    const Value list = reshaped(checked, {checked.shape().count()});
    return reshaped(index_selected(x, axis, list), shape);
  }

  // Along the first axis, this is a look-up in an embedding table.
  const Value table = reshaped(x, {sizes[0], flattened_size(x.shape(), 1, x.rank())});
  return reshaped(x.rearranged_as(embedding(checked.tensor(), table.tensor())), shape);
}

Value checked_indices(const Value& indices, Dim size) {
  if (indices.is_float()) refuse("its indices are floats");
  if (indices.is_known() && !indices.is_symbolic() && size.is_fixed()) {
    for (const Number& index : indices.numbers()) {
      if (index.integer() < -size.size() || index.integer() >= size.size())
        refuse("index %d is out of range for an axis of %d", index.integer(), size.size());
    }
  }
  return normalized_indices(indices, size);
}

Value gathered_elements(const Value& x, const Value& signed_indices, int axis) {
  const Value indices = checked_indices(signed_indices, x.size(axis));
  if (!can_fold_gather(x, indices, axis)) return x.rearranged_as(gather(x.tensor(), indices.tensor(), axis));

  return Value::tabulate(x.graph(), x.type(), indices.shape(), [&](Sizes index) {
    index[axis] = indices.at(index).integer();
    return x.at(index);
  });
}

Value row_numbers(const Value& coordinates, const Shape& shape, int begin, int end) {
  // Looking a coordinate up in a table, instead of multiplying it by the stride, checks it against its own axis.
  Value rows = coordinates;
  for (int axis = begin; axis < end && end - begin > 1; ++axis) {
    const Graph& graph = coordinates.graph();
    const Value offsets = iota(graph, shape.dim(axis)) * size_value(graph, flattened_size(shape, axis + 1, end));
    const Value coordinate = sliced(coordinates, coordinates.axis(-1), axis - begin, 1);
    rows = axis == begin ? gathered(offsets, coordinate, 0) : rows + gathered(offsets, coordinate, 0);
  }
  return rows;
}

}  // namespace lazuli::onnx_import
