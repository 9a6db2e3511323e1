#include "lazuli/io/onnx/values/movement.h"

#include <algorithm>
#include <vector>

#include "lazuli/ops/ops.h"

namespace lazuli::onnx_import {
namespace {

bool moves_at_once(const Value& x, const Shape& result) {
  return can_be_known(result) && (x.is_known() || result.elements() == 0);
}

/// x with `count` elements along `axis`, each from source(its place).
Value moved_along(const Value& x, int axis, int64_t count, absl::FunctionRef<int64_t(int64_t)> source) {
  const Shape shape = with_size(x.shape(), axis, count);
  if (moves_at_once(x, shape)) {
    return Value::tabulate(x.graph(), x.type(), shape, [&](Sizes place) {
      place[axis] = source(place[axis]);
      return x.at(place);
    });
  }
  const Value places = Value::tabulate(x.graph(), Type::kInt64, {count}, [&](const Sizes& place) {
    return Number{static_cast<double>(source(place[0]))};
  });
  return x.rearranged_as(index_select(x.storage_tensor(), places.tensor(), axis));
}

}  // namespace

Value reshaped(const Value& x, const Shape& shape) {
  if (x.shape() == shape) return x;
  if (!moves_at_once(x, shape) || x.shape().elements() != shape.elements() || x.shape().batched() != shape.batched())
    return x.rearranged_as(reshape(x.storage_tensor(), shape));
  size_t next = 0;
  return Value::tabulate(x.graph(), x.type(), shape, [&](const Sizes&) { return x.numbers()[next++]; });
}

Value transposed(const Value& x, const Sizes& axes) {
  if (std::ssize(axes) != x.rank()) refuse("%s needs %d axes, not %d", x.shape().to_string(), x.rank(), axes.size());
  require(resolve_axes(axes, x.shape()));
  Sizes sizes;
  for (const int64_t axis : axes) sizes.push_back(x.size(axis));
  if (!moves_at_once(x, Shape(sizes)))
    return x.rearranged_as(transpose(x.storage_tensor(), {axes.begin(), axes.end()}));
  Sizes source(x.rank());
  return Value::tabulate(x.graph(), x.type(), Shape(sizes), [&](const Sizes& place) {
    for (int axis = 0; axis < x.rank(); ++axis) source[from_front(axes[axis], x.shape())] = place[axis];
    return x.at(source);
  });
}

Value expanded(const Value& x, const Shape& shape) {
  const Shape result = require(broadcast(x.shape(), shape));
  if (result == x.shape()) return x;
  if (moves_at_once(x, result))
    return Value::tabulate(x.graph(), x.type(), result, [&](const Sizes& place) { return x.at(place); });
  Shape aligned = x.shape();
  while (aligned.rank() < result.rank()) aligned = with_axis(aligned, 0, 1);
  return x.rearranged_as(repeated_to(reshaped(x, aligned).storage_tensor(), result));
}

Value sliced(const Value& x, int axis, int64_t start, int64_t count, int64_t step) {
  if (count == x.fixed_size(axis) && step == 1) return x;
  if (x.is_known() || count == 0 || (step != 1 && count > 1))
    return moved_along(x, axis, count, [&](int64_t place) { return start + place * step; });
  return x.rearranged_as(slice(x.storage_tensor(), axis, start, start + count));
}

Value index_selected(const Value& x, int axis, std::span<const int64_t> places) {
  const auto breaks_run = [](int64_t a, int64_t b) { return b != a + 1; };
  if (std::ranges::adjacent_find(places, breaks_run) == places.end())
    return sliced(x, axis, places.empty() ? 0 : places[0], std::ssize(places));
  require(resolve_fixed_axis(axis, x.shape()));
  return moved_along(x, axis, std::ssize(places), [&](int64_t place) { return places[place]; });
}

std::vector<Value> split_into(const Value& x, int axis, const Sizes& lengths) {
  std::vector<Value> parts;
  int64_t left = x.fixed_size(axis);
  for (const int64_t length : lengths) {
    if (length < 0 || length > left) break;
    parts.push_back(sliced(x, axis, x.size(axis) - left, length));
    left -= length;
  }
  if (left != 0 || parts.size() != lengths.size())
    refuse("its parts do not add up to the %d elements along axis %d", x.size(axis), axis);
  return parts;
}

Value concatenated(std::span<const Value> parts, int axis) {
  const Value& first = parts[0];
  std::vector<Value> full;
  std::vector<int64_t> starts = {0};
  for (const Value& part : parts) {
    if (part.shape().elements() == 0 && (part.rank() == 1 || part.size(axis) == 0)) continue;
    if (!full.empty() && with_size(part.shape(), part.axis(axis), full[0].size(axis)) != full[0].shape())
      refuse("cannot join %s and %s along axis %d", full[0].shape().to_string(), part.shape().to_string(), axis);
    full.push_back(part);
    starts.push_back(starts.back() + part.fixed_size(axis));
  }
  if (full.size() < 2) return full.empty() ? first : full[0];
  const Shape shape = with_size(full[0].shape(), axis, starts.back());
  if (can_be_known(shape) && std::ranges::all_of(full, &Value::is_known)) {
    return Value::tabulate(first.graph(), first.type(), shape, [&](Sizes place) {
      const auto part = std::ranges::upper_bound(starts, place[axis]) - starts.begin() - 1;
      place[axis] -= starts[part];
      return full[part].at(place);
    });
  }
  std::vector<TensorRef> tensors(full.size());
  const bool is_wide = std::ranges::any_of(full, &Value::is_wide);
  std::ranges::transform(full, tensors.begin(), is_wide ? &Value::wide_tensor : &Value::tensor);
  return {first.type(), concat(tensors, axis)};
}

Value padded(const Value& x, const Sizes& before, const Sizes& after, const Value& fill) {
  std::vector<int64_t> widths;
  for (int axis = x.rank() - 1; axis >= 0; --axis) widths.insert(widths.end(), {before[axis], after[axis]});
  if (std::ranges::count(widths, 0) == std::ssize(widths)) return x;
  if (const std::optional<double> value = fill.uniform(); value && !x.is_known() && !fill.is_wide())
    return x.rearranged_as(pad(x.storage_tensor(), widths, PadMode::kConstant, *value));
  Value result = x;
  for (int axis = 0; axis < x.rank(); ++axis) {
    const auto side = [&](int64_t width) { return expanded(fill, with_size(result.shape(), axis, width)); };
    if (before[axis] + after[axis] > 0) result = concatenated({{side(before[axis]), result, side(after[axis])}}, axis);
  }
  return result;
}

Value along_axis(const Value& list, int axis, int rank) {
  Sizes sizes(rank - axis, 1);
  sizes[0] = list.shape().elements();
  return reshaped(list, Shape(sizes));
}

int64_t flattened_size(const Shape& shape, int begin, int end) {
  const Shape part(Sizes(shape.sizes().begin() + begin, shape.sizes().begin() + end));
  if (part.batched() && part.elements() != 1) refuse("it joins the batch of %s to other axes", shape.to_string());
  return part.batched() ? kBatch : part.elements();
}

}  // namespace lazuli::onnx_import
