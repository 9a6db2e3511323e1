// Recurrent layers are exported with the batch on their second axis, but only a batch in front can be cut into parts.
// So where a transpose has moved it back, these functions work on the tensor before that, and transpose their result.
// The next transpose then cancels that one.
#include "lazuli/io/onnx/values/movement.h"

#include <algorithm>
#include <numeric>
#include <vector>

#include "lazuli/device/tensor/element.h"
#include "lazuli/graph/basic_operations.h"
#include "lazuli/io/onnx/values/elementwise.h"
#include "lazuli/io/onnx/values/free_sizes.h"
#include "lazuli/ops/ops.h"

namespace lazuli::onnx_import {
namespace {

/// Whether rearranging x into a tensor of shape `result` can be constant-folded.
bool can_fold(const Value& x, const Shape& result) {
  return can_be_known(result) && (x.is_known() || result.count() == 0);
}

/// The elements of x at the vector `indices`, which are in range.
Value reindexed(const Value& x, int axis, const Value& indices) {
  const Shape shape = with_size(x.shape(), axis, indices.size(0));
  if (!can_fold(x, shape) || !indices.is_known() || indices.is_symbolic())
    return x.rearranged_as(index_select(x.tensor(), indices.tensor(), axis));
  return Value::tabulate(x.graph(), x.type(), shape, [&](Sizes index) {
    index[axis] = indices.numbers()[index[axis]].integer();
    if (index[axis] < 0 || index[axis] >= x.fixed_size(axis))
      refuse("%s has no position %d on axis %d", x.shape().to_string(), index[axis], axis);
    return x.at(index);
  });
}

/// x as a list, or a list for each sample, that has the number of elements of `shape` in the same spelling.
Value with_count_of(const Value& x, const Shape& shape) {
  const int first = x.shape().batched() && shape.batched() ? 1 : 0;
  const Dim own = flattened_size(x.shape(), first, x.rank());
  const Dim wanted = flattened_size(shape, first, shape.rank());
  if (own == wanted || (own.is_fixed() && wanted.is_fixed()) || !(own - wanted).is_polynomial()) return x;
  return with_equal_size(reshaped(x, first == 1 ? Shape{kBatch, own} : Shape{own}), first, wanted);
}

/// Exporters write an empty vector for a part that is absent, whatever the rank of the other parts is.
bool is_empty_part(const Value& part, int axis) {
  return part.is_empty() && (part.rank() == 1 || part.size(axis) == 0);
}

Value joined_constants(const std::vector<Value>& parts, int axis, const Shape& shape) {
  std::vector<int64_t> starts = {0};
  for (const Value& part : parts) starts.push_back(starts.back() + part.fixed_size(axis));
  return Value::tabulate(parts[0].graph(), parts[0].type(), shape, [&](Sizes index) {
    const auto part = std::ranges::upper_bound(starts, index[axis]) - starts.begin() - 1;
    index[axis] -= starts[part];
    return parts[part].at(index);
  });
}

/// The axis after the first that is the batch, if there is exactly one and no other size depends on it.
std::optional<int> later_batch_axis(const Shape& shape) {
  const auto axis = static_cast<int>(std::ranges::find(shape.sizes(), kBatch) - shape.sizes().begin());
  if (axis == 0 || axis == shape.rank() || without_axis(shape, axis).count().depends_on(kBatch)) return std::nullopt;
  return axis;
}

/// The transpose that has moved the batch of x from the front, or else a tensor that is not valid.
TensorRef transpose_of_batch(const Value& x) {
  if (x.is_known() || !later_batch_axis(x.shape())) return {};
  TensorRef tensor = x.tensor();
  while (operation_as<Identity>(tensor) != nullptr) tensor = GraphData::input_of(tensor, 0);
  return operation_as<Transpose>(tensor) != nullptr && GraphData::input_of(tensor, 0).shape().batched() ? tensor
                                                                                                        : TensorRef();
}

std::optional<int> moved_batch_axis(const Value& x) {
  return transpose_of_batch(x).valid() ? later_batch_axis(x.shape()) : std::nullopt;
}

/// Where another axis is once the batch has gone to the front.
int behind_batch(int axis, int batch_axis) { return axis < batch_axis ? axis + 1 : axis; }

Shape with_batch_first(const Shape& shape, int batch_axis) {
  return with_axis(without_axis(shape, batch_axis), 0, kBatch);
}

}  // namespace

Value reshaped(const Value& x, const Shape& shape) {
  if (x.shape() == shape) return x;
  const std::optional<int> from = moved_batch_axis(x);
  const std::optional<int> to = shape.batched() ? 0 : later_batch_axis(shape);
  if (from && to && flattened_size(x.shape(), 0, *from) == flattened_size(shape, 0, *to))
    return moved(reshaped(moved(x, *from, 0), with_batch_first(shape, *to)), 0, *to);

  // A shape that does not fit is left to the graph's builder, which reports the error.
  const bool folds = can_fold(x, shape) && x.shape().count() == shape.count();
  if (!folds) return x.rearranged_as(reshape(with_count_of(x, shape).tensor(), shape));

  size_t next = 0;
  return Value::tabulate(x.graph(), x.type(), shape, [&](const Sizes&) { return x.numbers()[next++]; });
}

Value transposed(const Value& x, const Sizes& axes) {
  if (std::ssize(axes) != x.rank()) refuse("%s needs %d axes, not %d", x.shape().to_string(), x.rank(), axes.size());
  require(resolve_axes(axes, x.shape()));
  if (const TensorRef earlier = transpose_of_batch(x); earlier.valid()) {
    Sizes both;
    for (const int64_t axis : axes)
      both.push_back(from_front(operation_as<Transpose>(earlier)->axes()[x.axis(axis)], x.shape()));
    const Value source = x.rearranged_as(GraphData::input_of(earlier, 0));
    return std::ranges::is_sorted(both) ? source : transposed(source, both);
  }

  Sizes sizes;
  for (const int64_t axis : axes) sizes.push_back(x.size(axis).size());
  const Shape shape(sizes);
  if (!can_fold(x, shape)) return x.rearranged_as(transpose(x.tensor(), {axes.begin(), axes.end()}));

  Sizes source(x.rank());
  return Value::tabulate(x.graph(), x.type(), shape, [&](const Sizes& index) {
    for (int axis = 0; axis < x.rank(); ++axis) source[from_front(axes[axis], x.shape())] = index[axis];
    return x.at(source);
  });
}

Value expanded(const Value& x, const Shape& shape) {
  const Shape result = common_shape(x.shape(), shape);
  if (result == x.shape()) return x;
  if (can_fold(x, result))
    return Value::tabulate(x.graph(), x.type(), result, [&](const Sizes& index) { return x.at(index); });

  if (const std::optional<int> batch = later_batch_axis(result); batch && !x.shape().count().depends_on(kBatch)) {
    Shape own = x.shape();
    while (own.rank() < result.rank()) own = with_axis(own, 0, 1);
    if (own[*batch] == 1)
      return moved(expanded(reshaped(x, without_axis(own, *batch)), with_batch_first(result, *batch)), 0, *batch);
  }
  if (const std::optional<int> batch = moved_batch_axis(x);
      batch && x.rank() == result.rank() && later_batch_axis(result) == batch)
    return moved(expanded(moved(x, *batch, 0), with_batch_first(result, *batch)), 0, *batch);
  return x.rearranged_as(broadcast_to(x.tensor(), result));
}

Value sliced(const Value& x, int axis, Dim start, Dim count, int64_t step) {
  if (start == 0 && count == x.size(axis) && step == 1) return x;
  if (const std::optional<int> batch = moved_batch_axis(x); batch && batch != axis)
    return moved(sliced(moved(x, *batch, 0), behind_batch(axis, *batch), start, count, step), 0, *batch);

  // The graph's slice has no step.
  const bool folds = start.is_fixed() && can_fold(x, with_size(x.shape(), axis, count));
  if (!folds && (step == 1 || count == 1)) return x.rearranged_as(slice(x.tensor(), axis, start, start + count));
  return reindexed(x, axis, iota(x.graph(), count) * step + size_value(x.graph(), start));
}

Value index_selected(const Value& x, int axis, const Value& indices) {
  if (!indices.is_known() || indices.is_empty()) return reindexed(x, axis, indices);
  const auto has_gap = [](const Number& a, const Number& b) { return b.whole() != a.whole() + 1; };
  const bool are_consecutive = std::ranges::adjacent_find(indices.numbers(), has_gap) == indices.numbers().end();
  return are_consecutive ? sliced(x, axis, indices.numbers()[0].whole(), indices.size(0)) : reindexed(x, axis, indices);
}

std::vector<Value> split_into(const Value& x, int axis, const Sizes& lengths) {
  Dim total = 0;
  for (const Dim length : lengths) total = total + length;
  const Value whole = with_equal_size(x, axis, total);
  if (whole.size(axis) != total || std::ranges::any_of(lengths, [](Dim length) { return is_less(length, 0); }))
    refuse("its parts do not add up to the %s elements along axis %d", x.size(axis).to_string(), axis);

  std::vector<Value> parts;
  Dim start = 0;
  for (const Dim length : lengths) {
    parts.push_back(sliced(whole, axis, start, length));
    start = start + length;
  }
  return parts;
}

Value concatenated(std::span<const Value> parts, int axis) {
  std::vector<Value> kept;
  std::ranges::copy_if(parts, std::back_inserter(kept), [&](const Value& part) { return !is_empty_part(part, axis); });
  if (kept.size() <= 1) return kept.empty() ? parts[0] : kept[0];

  Shape shape = with_size(kept[0].shape(), kept[0].axis(axis), 0);
  for (const Value& part : kept) {
    if (part.rank() != shape.rank())
      refuse("cannot join %s and %s along axis %d", kept[0].shape().to_string(), part.shape().to_string(), axis);
    for (int each = 0; each < shape.rank(); ++each)
      shape = with_size(
          shape, each, each == axis ? shape.dim(axis) + part.size(axis) : simpler_of(shape.dim(each), part.size(each)));
  }

  const std::optional<int> batch = moved_batch_axis(kept[0]);
  if (batch && batch != axis &&
      std::ranges::all_of(kept, [&](const Value& part) { return moved_batch_axis(part) == batch; })) {
    for (Value& part : kept) part = moved(part, *batch, 0);
    return moved(concatenated(kept, behind_batch(axis, *batch)), 0, *batch);
  }

  const auto is_known_part = [&](const Value& part) {
    return part.is_known() && with_size(part.shape(), axis, shape[axis]) == shape;
  };
  if (can_be_known(shape) && std::ranges::all_of(kept, is_known_part)) return joined_constants(kept, axis, shape);

  std::vector<TensorRef> tensors;
  for (Value& part : kept) {
    for (int each = 0; each < shape.rank(); ++each) {
      if (each != axis) part = with_equal_size(part, each, shape[each]);
    }
    tensors.push_back(part.tensor());
  }
  Value joined = kept[0].rearranged_as(concat(tensors, axis));
  if (is_short_list(joined)) joined.parts = std::make_shared<std::vector<Value>>(std::move(kept));
  return joined;
}

Value padded(const Value& x, const Sizes& before, const Sizes& after, const Value& fill) {
  // The graph's pad lists its widths from the last axis to the first.
  std::vector<int64_t> widths;
  for (int axis = x.rank() - 1; axis >= 0; --axis) widths.insert(widths.end(), {before[axis], after[axis]});
  if (std::ranges::count(widths, 0) == std::ssize(widths)) return x;

  const std::optional<Exact> constant_fill = fill.uniform();
  const bool pads_batch = x.shape().batched() && (before[0] != 0 || after[0] != 0);
  if (constant_fill && converted(*constant_fill, DType::kF64) == *constant_fill && !x.is_known() && !pads_batch)
    return x.rearranged_as(pad(x.tensor(), widths, PadMode::kConstant, static_cast<double>(*constant_fill)));

  // Concatenating borders works for any fill, and folds if x is known.
  Value result = x;
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (before[axis] == 0 && after[axis] == 0) continue;
    const auto border = [&](int64_t width) { return expanded(fill, with_size(result.shape(), axis, width)); };
    result = concatenated({{border(before[axis]), result, border(after[axis])}}, axis);
  }
  return result;
}

Value along_axis(const Value& vector, int axis, int rank) {
  Sizes sizes(rank - axis, 1);
  sizes[0] = vector.shape().count().size();
  return reshaped(vector, Shape(sizes));
}

Dim flattened_size(const Shape& shape, int begin, int end) {
  return Shape(Sizes(shape.sizes().begin() + begin, shape.sizes().begin() + end)).count();
}

bool is_short_list(const Value& x) { return x.rank() == 1 && x.shape().is_fixed() && x.shape()[0] <= 2 * kMaxRank; }

Value element_of(const Value& list, int64_t position) {
  if (list.parts == nullptr) return reshaped(list.rank() == 0 ? list : sliced(list, 0, position, 1), {});
  auto part = list.parts->begin();
  for (; position >= part->fixed_size(0); ++part) position -= part->fixed_size(0);
  return element_of(*part, position);
}

Value moved(const Value& x, int from, int to) {
  Sizes axes(x.rank());
  std::iota(axes.begin(), axes.end(), 0);
  axes.erase(axes.begin() + from);
  axes.insert(axes.begin() + to, from);
  return from == to ? x : transposed(x, axes);
}

}  // namespace lazuli::onnx_import
