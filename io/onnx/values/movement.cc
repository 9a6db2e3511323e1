#include "lazuli/io/onnx/values/movement.h"

#include <algorithm>
#include <vector>

#include "lazuli/ops/ops.h"

namespace lazuli::onnx_import {
namespace {

/// Whether rearranging x into a tensor of shape `result` can be constant-folded.
bool can_fold(const Value& x, const Shape& result) {
  return can_be_known(result) && (x.is_known() || result.elements() == 0);
}

/// The result has `count` elements along `axis`, of which element i is element source(i) of x.
Value reindexed(const Value& x, int axis, int64_t count, absl::FunctionRef<int64_t(int64_t)> source) {
  const Shape shape = with_size(x.shape(), axis, count);
  if (can_fold(x, shape)) {
    return Value::tabulate(x.graph(), x.type(), shape, [&](Sizes index) {
      index[axis] = source(index[axis]);
      return x.at(index);
    });
  }

  const auto source_index = [&](const Sizes& index) { return Number{static_cast<double>(source(index[0]))}; };
  const Value indices = Value::tabulate(x.graph(), Type::kInt64, {count}, source_index);
  return x.rearranged_as(index_select(x.storage_tensor(), indices.tensor(), axis));
}

/// Exporters write an empty vector for a part that is absent, whatever the rank of the other parts is.
bool is_empty_part(const Value& part, int axis) {
  return part.shape().elements() == 0 && (part.rank() == 1 || part.size(axis) == 0);
}

}  // namespace

Value reshaped(const Value& x, const Shape& shape) {
  if (x.shape() == shape) return x;

  // A shape that does not fit is left to the graph's builder, which reports the error.
  const bool folds =
      can_fold(x, shape) && x.shape().elements() == shape.elements() && x.shape().batched() == shape.batched();
  if (!folds) return x.rearranged_as(reshape(x.storage_tensor(), shape));

  size_t next = 0;
  return Value::tabulate(x.graph(), x.type(), shape, [&](const Sizes&) { return x.numbers()[next++]; });
}

Value transposed(const Value& x, const Sizes& axes) {
  if (std::ssize(axes) != x.rank()) refuse("%s needs %d axes, not %d", x.shape().to_string(), x.rank(), axes.size());
  require(resolve_axes(axes, x.shape()));

  Sizes sizes;
  for (const int64_t axis : axes) sizes.push_back(x.size(axis));
  const Shape shape(sizes);
  if (!can_fold(x, shape)) return x.rearranged_as(transpose(x.storage_tensor(), {axes.begin(), axes.end()}));

  Sizes source(x.rank());
  return Value::tabulate(x.graph(), x.type(), shape, [&](const Sizes& index) {
    for (int axis = 0; axis < x.rank(); ++axis) source[from_front(axes[axis], x.shape())] = index[axis];
    return x.at(source);
  });
}

Value expanded(const Value& x, const Shape& shape) {
  const Shape result = require(broadcast(x.shape(), shape));
  if (result == x.shape()) return x;
  if (can_fold(x, result))
    return Value::tabulate(x.graph(), x.type(), result, [&](const Sizes& index) { return x.at(index); });

  Shape with_full_rank = x.shape();
  while (with_full_rank.rank() < result.rank()) with_full_rank = with_axis(with_full_rank, 0, 1);
  return x.rearranged_as(repeated_to(reshaped(x, with_full_rank).storage_tensor(), result));
}

Value sliced(const Value& x, int axis, int64_t start, int64_t count, int64_t step) {
  if (count == x.fixed_size(axis) && step == 1) return x;

  // The graph's slice has no step, and cannot be empty.
  const bool is_strided = step != 1 && count > 1;
  if (x.is_known() || count == 0 || is_strided)
    return reindexed(x, axis, count, [&](int64_t i) { return start + i * step; });
  return x.rearranged_as(slice(x.storage_tensor(), axis, start, start + count));
}

Value index_selected(const Value& x, int axis, std::span<const int64_t> indices) {
  const auto has_gap = [](int64_t a, int64_t b) { return b != a + 1; };
  const bool are_consecutive = std::ranges::adjacent_find(indices, has_gap) == indices.end();
  if (are_consecutive) return sliced(x, axis, indices.empty() ? 0 : indices[0], std::ssize(indices));

  require(resolve_fixed_axis(axis, x.shape()));
  return reindexed(x, axis, std::ssize(indices), [&](int64_t i) { return indices[i]; });
}

std::vector<Value> split_into(const Value& x, int axis, const Sizes& lengths) {
  const int64_t size = x.fixed_size(axis);
  std::vector<Value> parts;
  int64_t start = 0;
  for (const int64_t length : lengths) {
    if (length < 0 || length > size - start) break;
    parts.push_back(sliced(x, axis, start, length));
    start += length;
  }

  if (start != size || parts.size() != lengths.size())
    refuse("its parts do not add up to the %d elements along axis %d", size, axis);
  return parts;
}

Value concatenated(std::span<const Value> parts, int axis) {
  const Value& first = parts[0];

  // kept[i] begins at starts[i] along the axis, and the last entry of `starts` is the total size.
  std::vector<Value> kept;
  std::vector<int64_t> starts = {0};
  for (const Value& part : parts) {
    if (is_empty_part(part, axis)) continue;
    if (!kept.empty() && with_size(part.shape(), part.axis(axis), kept[0].size(axis)) != kept[0].shape())
      refuse("cannot join %s and %s along axis %d", kept[0].shape().to_string(), part.shape().to_string(), axis);
    kept.push_back(part);
    starts.push_back(starts.back() + part.fixed_size(axis));
  }
  if (kept.empty()) return first;
  if (kept.size() == 1) return kept[0];

  const Shape shape = with_size(kept[0].shape(), axis, starts.back());
  if (can_be_known(shape) && std::ranges::all_of(kept, &Value::is_known)) {
    return Value::tabulate(first.graph(), first.type(), shape, [&](Sizes index) {
      const auto part = std::ranges::upper_bound(starts, index[axis]) - starts.begin() - 1;
      index[axis] -= starts[part];
      return kept[part].at(index);
    });
  }

  const bool any_is_wide = std::ranges::any_of(kept, &Value::is_wide);
  std::vector<TensorRef> tensors(kept.size());
  std::ranges::transform(kept, tensors.begin(), any_is_wide ? &Value::wide_tensor : &Value::tensor);
  return {first.type(), concat(tensors, axis)};
}

Value padded(const Value& x, const Sizes& before, const Sizes& after, const Value& fill) {
  // The graph's pad lists its widths from the last axis to the first.
  std::vector<int64_t> widths;
  for (int axis = x.rank() - 1; axis >= 0; --axis) widths.insert(widths.end(), {before[axis], after[axis]});
  if (std::ranges::count(widths, 0) == std::ssize(widths)) return x;

  const std::optional<double> constant_fill = fill.uniform();
  if (constant_fill && !x.is_known() && !fill.is_wide())
    return x.rearranged_as(pad(x.storage_tensor(), widths, PadMode::kConstant, *constant_fill));

  // Concatenating borders works for any fill, and folds if x is known.
  Value result = x;
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (before[axis] + after[axis] <= 0) continue;
    const auto border = [&](int64_t width) { return expanded(fill, with_size(result.shape(), axis, width)); };
    result = concatenated({{border(before[axis]), result, border(after[axis])}}, axis);
  }
  return result;
}

Value along_axis(const Value& vector, int axis, int rank) {
  Sizes sizes(rank - axis, 1);
  sizes[0] = vector.shape().elements();
  return reshaped(vector, Shape(sizes));
}

int64_t flattened_size(const Shape& shape, int begin, int end) {
  const Shape part(Sizes(shape.sizes().begin() + begin, shape.sizes().begin() + end));
  if (!part.batched()) return part.elements();
  if (part.elements() != 1) refuse("it joins the batch of %s to other axes", shape.to_string());
  return kBatch;
}

}  // namespace lazuli::onnx_import
