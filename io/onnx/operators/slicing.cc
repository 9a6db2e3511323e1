// Operators that cut, join and pad.
#include <algorithm>

#include "lazuli/io/onnx/operators/operators.h"

namespace lazuli::onnx_import {
namespace {

Value slice_along(const Value& x, int axis, Number first, Number limit, int64_t step) {
  if (step == 0) refuse("a step is 0");
  const bool is_whole = first == Number{0} && step == 1 &&
                        (limit == Number{1, Unit::kBatchSize} || (limit.is_plain() && limit.value >= INT32_MAX));
  if (is_whole && x.size(axis) == kBatch) return x;
  const int64_t size = x.fixed_size(axis);
  const auto bound = [&](Number given, int64_t least) {
    return std::min(std::max(given.integer() + (given.value < 0 ? size : 0), least), step > 0 ? size : size - 1);
  };
  const int64_t start = bound(first, 0);
  const int64_t distance = (bound(limit, step > 0 ? 0 : -1) - start) * (step > 0 ? 1 : -1);
  return sliced(x, axis, start, distance > 0 ? (distance - 1) / std::abs(step) + 1 : 0, step);
}

Outputs slices(In in) {
  const std::optional<Value> starts = in.attribute_or_input("starts", 1);
  const std::optional<Value> ends = in.attribute_or_input("ends", 2);
  if (!starts || !ends) refuse("its starts or ends are missing");
  const size_t count = starts->numbers().size();
  const Sizes axes = integers_of(in.attribute_or_input("axes", 3).value_or(arange(in.graph, count)));
  const Sizes steps = in.has(4) ? integers_of(in[4]) : Sizes(count, 1);
  if (ends->numbers().size() != count || axes.size() != count || steps.size() != count)
    refuse("its starts, ends, axes and steps differ in number");
  Value y = in[0];
  for (size_t i = 0; i < count; ++i)
    y = slice_along(y, y.axis(axes[i]), starts->numbers()[i], ends->numbers()[i], steps[i]);
  return y;
}

Outputs parts(In in) {
  const int axis = in.axis(0);
  const int64_t size = in[0].fixed_size(axis);
  const int64_t count = std::ssize(in.wanted);
  Sizes lengths = in.integers("split", 1);
  if (count == 0 || in.integer("num_outputs", count) != count || (!lengths.empty() && std::ssize(lengths) != count))
    refuse("the number of parts is not that of its %d outputs", count);
  const int64_t each = (size + count - 1) / count;
  for (int64_t i = std::ssize(lengths); i < count; ++i)
    lengths.push_back(std::clamp<int64_t>(size - i * each, 0, each));
  return split_into(in[0], axis, lengths);
}

Outputs concatenation(In in) {
  const std::vector<Value> all = in.all_inputs();
  const Value& widest = *std::ranges::max_element(all, {}, &Value::rank);
  return concatenated(all, widest.axis(in.opset < 4 ? in.integer("axis", 1) : in.integer("axis")));
}

/// x with `before` and `after` more elements along `axis`, taken from within it.
Value continued(const Value& x, int axis, int64_t before, int64_t after, const std::string& mode) {
  const int64_t size = x.fixed_size(axis);
  if (size == 0) refuse("axis %d has no elements to repeat", axis);
  const int64_t period = mode == "wrap" ? size : std::max<int64_t>(2 * size - 2, 1);
  Sizes places = integers_of(arange(x.graph(), before + size + after));
  for (int64_t& place : places) {
    const int64_t phase = ((place - before) % period + period) % period;
    place = mode == "edge" ? std::clamp<int64_t>(place - before, 0, size - 1) : (phase < size ? phase : period - phase);
  }
  return index_selected(x, axis, places);
}

Outputs padding(In in) {
  Value x = in[0];
  const Sizes widths = in.integers(in.attributes.contains("paddings") ? "paddings" : "pads", 1);
  const Sizes axes = integers_of(in.has(3) ? in[3] : arange(in.graph, x.rank()));
  require(resolve_axes(axes, x.shape()));
  if (widths.size() != 2 * axes.size()) refuse("it has %d pads for %d axes", widths.size(), axes.size());
  const std::string mode = in.text("mode", "constant");
  Sizes before(x.rank(), 0);
  Sizes after = before;
  for (size_t i = 0; i < axes.size(); ++i) {
    const int axis = x.axis(axes[i]);
    const int64_t first = widths[i];
    const int64_t last = widths[axes.size() + i];
    if (first == 0 && last == 0) continue;
    // A negative width cuts.
    const int64_t kept = x.fixed_size(axis) + std::min<int64_t>(first, 0) + std::min<int64_t>(last, 0);
    if (kept < 0) refuse("it cuts more than the %d elements along axis %d", x.size(axis), axis);
    x = sliced(x, axis, std::max<int64_t>(-first, 0), kept);
    before[axis] = std::max<int64_t>(first, 0);
    after[axis] = std::max<int64_t>(last, 0);
    if (mode != "constant") x = continued(x, axis, before[axis], after[axis], mode);
  }
  const std::optional<Value> fill = in.attribute_or_input("value", 2);
  if (mode != "constant") return x;
  return padded(x, before, after, fill && fill->shape().elements() > 0 ? reshaped(*fill, {}) : in.scalar(0));
}

constexpr auto kSlicing = std::to_array<Operator>({
    {"Concat", concatenation, "axis"},
    {"Pad", padding, "mode=constant|reflect|edge|wrap paddings pads value"},
    {"Slice", slices, "axes ends starts"},
    {"Split", parts, "axis num_outputs split"},
});

}  // namespace

std::span<const Operator> slicing_operators() { return kSlicing; }

}  // namespace lazuli::onnx_import
