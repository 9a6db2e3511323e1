// Slice, Split, Concat and Pad.
#include <algorithm>

#include "lazuli/io/onnx/operators/operators.h"

namespace lazuli::onnx_import {
namespace {

/// Python's x[first:limit:step] along one axis.
Value slice_along(const Value& x, int axis, Number first, Number limit, int64_t step) {
  if (step == 0) refuse("a step is 0");

  // The batch cannot be sliced, but models often take all of it, up to its size or to a huge sentinel.
  const bool reaches_end = limit == Number{1, Unit::kBatchSize} || (limit.is_plain() && limit.value >= INT32_MAX);
  if (first == Number{0} && step == 1 && reaches_end && x.size(axis) == kBatch) return x;

  // A negative bound counts from the end. Both are then clamped, and going backwards the limit may be -1.
  const int64_t size = x.fixed_size(axis);
  const bool is_forward = step > 0;
  const auto resolved = [&](Number bound, int64_t lowest) {
    const int64_t from_start = bound.value < 0 ? bound.integer() + size : bound.integer();
    return std::min(std::max(from_start, lowest), is_forward ? size : size - 1);
  };
  const int64_t start = resolved(first, 0);
  const int64_t stop = resolved(limit, is_forward ? 0 : -1);

  const int64_t distance = is_forward ? stop - start : start - stop;
  const int64_t count = distance > 0 ? (distance - 1) / std::abs(step) + 1 : 0;
  return sliced(x, axis, start, count, step);
}

Outputs translate_slice(In in) {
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

Outputs translate_split(In in) {
  const int axis = in.axis(0);
  const int64_t size = in[0].fixed_size(axis);
  const int64_t count = std::ssize(in.wanted);
  Sizes lengths = in.integers("split", 1);
  if (count == 0 || in.integer("num_outputs", count) != count || (!lengths.empty() && std::ssize(lengths) != count))
    refuse("the number of parts is not that of its %d outputs", count);

  // Without lengths, the parts are equal, except that the last ones get only what is left.
  if (lengths.empty()) {
    const int64_t each = (size + count - 1) / count;
    for (int64_t i = 0; i < count; ++i) lengths.push_back(std::clamp<int64_t>(size - i * each, 0, each));
  }
  return split_into(in[0], axis, lengths);
}

Outputs translate_concat(In in) {
  const std::vector<Value> parts = in.all_inputs();
  const int64_t axis = in.opset < 4 ? in.integer("axis", 1) : in.integer("axis");

  // An empty part may have a lower rank than the others, so it cannot resolve the axis.
  const Value& highest_rank = *std::ranges::max_element(parts, {}, &Value::rank);
  return concatenated(parts, highest_rank.axis(axis));
}

/// For the modes "edge", "wrap" and "reflect": which element of an axis appears at `position`, which may lie outside
/// it.
int64_t padding_source(int64_t position, int64_t size, const std::string& mode) {
  if (mode == "edge") return std::clamp<int64_t>(position, 0, size - 1);

  // The other two are periodic. A period of "reflect" goes forwards and then backwards, without repeating the ends.
  const int64_t period = mode == "wrap" ? size : std::max<int64_t>(2 * size - 2, 1);
  const int64_t phase = (position % period + period) % period;
  return phase < size ? phase : period - phase;
}

/// Pads one axis of x with its own elements.
Value padded_from_within(const Value& x, int axis, int64_t before, int64_t after, const std::string& mode) {
  const int64_t size = x.fixed_size(axis);
  if (size == 0) refuse("axis %d has no elements to repeat", axis);

  Sizes indices = integers_of(arange(x.graph(), before + size + after));
  for (int64_t& index : indices) index = padding_source(index - before, size, mode);
  return index_selected(x, axis, indices);
}

Outputs translate_pad(In in) {
  Value x = in[0];
  // The widths list all the starts, and then all the ends. Opset 1 calls them "paddings".
  const Sizes widths = in.integers(in.attributes.contains("paddings") ? "paddings" : "pads", 1);
  const Sizes axes = integers_of(in.has(3) ? in[3] : arange(in.graph, x.rank()));
  require(resolve_axes(axes, x.shape()));
  if (widths.size() != 2 * axes.size()) refuse("it has %d pads for %d axes", widths.size(), axes.size());
  const std::string mode = in.text("mode", "constant");

  Sizes before(x.rank(), 0);
  Sizes after(x.rank(), 0);
  for (size_t i = 0; i < axes.size(); ++i) {
    const int axis = x.axis(axes[i]);
    const int64_t at_start = widths[i];
    const int64_t at_end = widths[axes.size() + i];
    if (at_start == 0 && at_end == 0) continue;

    // A negative width crops.
    const int64_t cropped_start = std::max<int64_t>(-at_start, 0);
    const int64_t cropped_end = std::max<int64_t>(-at_end, 0);
    const int64_t kept = x.fixed_size(axis) - cropped_start - cropped_end;
    if (kept < 0) refuse("it cuts more than the %d elements along axis %d", x.size(axis), axis);
    x = sliced(x, axis, cropped_start, kept);

    before[axis] = std::max<int64_t>(at_start, 0);
    after[axis] = std::max<int64_t>(at_end, 0);
    if (mode != "constant") x = padded_from_within(x, axis, before[axis], after[axis], mode);
  }

  // The fill is read in every mode, since an input that is never read would be refused.
  const std::optional<Value> fill = in.attribute_or_input("value", 2);
  if (mode != "constant") return x;
  const bool has_fill = fill && fill->shape().elements() > 0;
  return padded(x, before, after, has_fill ? reshaped(*fill, {}) : in.scalar(0));
}

constexpr auto kSlicing = std::to_array<Operator>({
    {"Concat", translate_concat, "axis"},
    {"Pad", translate_pad, "mode=constant|reflect|edge|wrap paddings pads value"},
    {"Slice", translate_slice, "axes ends starts"},
    {"Split", translate_split, "axis num_outputs split"},
});

}  // namespace

std::span<const Operator> slicing_operators() { return kSlicing; }

}  // namespace lazuli::onnx_import
