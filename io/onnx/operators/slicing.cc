// Slice, Split, Concat and Pad.
#include <algorithm>

#include "lazuli/graph/basic_operations.h"
#include "lazuli/io/onnx/operators/operators.h"
#include "lazuli/ops/elementwise/conversion.h"

namespace lazuli::onnx_import {
namespace {

/// The position that a bound of a slice stands for, from `lowest` to `highest`. A negative one counts from the end.
Dim position_of(const Number& bound, Dim size, Dim lowest, Dim highest) {
  // Exporters write the largest int32 or int64 for "to the end".
  const bool is_endless = !size.is_fixed() && bound.is_plain() && std::abs(bound.plain()) >= INT32_MAX;
  if (is_endless) return bound.is_nonnegative() ? highest : lowest;

  const Dim given = bound.whole();
  if (bound.is_nonnegative()) return given == 0 && highest == size ? 0 : min(given, highest);
  const Dim is_negative = min(max(0 - given, 0), 1);
  return min(max(given + is_negative * size, lowest), highest);
}

/// Python's x[first:limit:step] along one axis.
Value slice_along(const Value& x, int axis, const Number& first, const Number& limit, int64_t step) {
  if (step == 0) refuse("a step is 0");

  // Going backwards, the limit may be -1.
  const Dim size = x.size(axis);
  const bool is_forward = step > 0;
  const Dim highest = is_forward ? size : size - 1;
  const Dim start = position_of(first, size, 0, highest);
  const Dim stop = position_of(limit, size, is_forward ? 0 : -1, highest);

  // The simplest spelling of the distance is the most likely to match other sizes.
  Dim distance = is_forward ? stop - start : start - stop;
  const bool takes_last = is_forward && stop == size && first.is_plain() && !first.is_nonnegative();
  if (takes_last && start != 0) distance = min(0 - first.whole(), size);
  if (!is_forward || (start != 0 && stop != size)) distance = max(distance, 0);
  return sliced(x, axis, start, (distance - 1) / std::min(std::abs(step), kMaxElements) + 1, step);
}

/// One integer of the graph, as a node plus a constant.
std::pair<int, Exact> as_node_and_offset(TensorRef x) {
  for (Exact offset = 0;;) {
    const Node& node = GraphData::node_behind(x);
    const auto* const sum = operation_as<Binary>(node);
    std::optional<int> further;
    if (is_a<Reshape, Copy>(node) ||
        (is_a<Cast>(node) && node.type.dtype == DType::kI64 && GraphData::input_of(x, 0).dtype() == DType::kI32))
      further = 0;
    for (int input = 0; input < 2 && sum != nullptr && sum->kind() == BinaryKind::kAdd && !further; ++input) {
      TensorRef term = GraphData::input_of(x, 1 - input);
      while (operation_as<Reshape>(term) != nullptr) term = GraphData::input_of(term, 0);
      if (const std::optional<Exact> constant = constant_value(GraphData::node_behind(term))) {
        offset += *constant;
        further = input;
      }
    }
    if (!further) return {GraphData::node_of(x), offset};
    x = GraphData::input_of(x, *further);
  }
}

/// x[i : i + n] for a computed i, as a loop reads its data. Its size is known, although its place is not.
std::optional<Value> sliding_slice(const Value& x, int axis, const Value& start, const Value& end) {
  if (start.is_known() || end.is_known() || start.shape().count() != 1) return std::nullopt;
  if (GraphData::node_behind(start.tensor()).loops.empty()) return std::nullopt;
  const auto [base, start_offset] = as_node_and_offset(start.tensor());
  const auto [end_base, end_offset] = as_node_and_offset(end.tensor());
  if (base != end_base || end_offset < start_offset) return std::nullopt;
  const Value first = normalized_indices(cast_to(reshaped(start, {}), Type::kInt64), x.size(axis));
  return index_selected(x, axis, iota(x.graph(), Number(end_offset - start_offset).integer()) + first);
}

Outputs translate_slice(In in) {
  const std::optional<Value> starts = in.attribute_or_input("starts", 1);
  const std::optional<Value> ends = in.attribute_or_input("ends", 2);
  if (!starts || !ends) refuse("its starts or ends are missing");
  if (starts->rank() > 0 && !is_short_list(*starts)) refuse("its starts are no list of up to %d", 2 * kMaxRank);

  const int64_t count = starts->shape().elements();
  const Sizes axes = integers_of(in.attribute_or_input("axes", 3).value_or(iota(in.graph, count)));
  const Sizes steps = in.has(4) ? integers_of(in[4]) : Sizes(count, 1);
  if (ends->rank() > 1 || ends->shape().count() != count || std::ssize(axes) != count || std::ssize(steps) != count)
    refuse("its starts, ends, axes and steps differ in number");

  Value y = in[0];
  for (int64_t i = 0; i < count; ++i) {
    const Value start = element_of(*starts, i);
    const Value end = element_of(*ends, i);
    const int axis = y.axis(axes[i]);
    if (const std::optional<Value> window = steps[i] == 1 ? sliding_slice(y, axis, start, end) : std::nullopt) {
      y = *window;
      continue;
    }
    const Number first = single_number(in.measurer->known(start, Sign::kAny));
    y = slice_along(y, axis, first, single_number(in.measurer->known(end, Sign::kAny)), steps[i]);
  }
  return y;
}

Outputs translate_split(In in) {
  const int axis = in.axis(0);
  const Dim size = in[0].size(axis);
  const int64_t count = std::ssize(in.wanted);
  const std::optional<Value> given = in.attribute_or_input("split", 1);
  Sizes lengths = given ? shape_from(in.measurer->known(*given)).sizes() : Sizes();
  if (count == 0 || in.integer("num_outputs", count) != count || (!lengths.empty() && std::ssize(lengths) != count))
    refuse("the number of parts is not that of its %d outputs", count);

  // Without lengths, the parts are equal, except that the last ones get only what is left.
  if (lengths.empty()) {
    const Dim each = (size + count - 1) / count;
    for (int64_t i = 0; i < count; ++i) lengths.push_back((min((i + 1) * each, size) - min(i * each, size)).size());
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

/// Pads one axis of x with its own elements, in the mode "edge", "wrap" or "reflect".
Value padded_from_within(const Value& x, int axis, Dim before, Dim after, const std::string& mode) {
  const Dim size = x.size(axis);
  if (size == 0) refuse("axis %d has no elements to repeat", axis);
  const Value positions = iota(x.graph(), before + size + after) - size_value(x.graph(), before);
  if (mode == "edge") return index_selected(x, axis, clamped(positions, 0, Number::of_size(size - 1)));

  // The other two are periodic. A period of "reflect" goes forwards and then backwards, without repeating the ends.
  const Value period = size_value(x.graph(), mode == "wrap" ? size : max(2 * size - 2, 1));
  const Value phases = floored_remainder(positions, period);
  return index_selected(x, axis, mode == "wrap" ? phases : binary(Opcode::kMin, phases, period - phases));
}

/// The part of a width that pads, and not crops.
Dim added_by(const Number& width) { return width.is_nonnegative() ? width.whole() : max(width.whole(), 0); }

Outputs translate_pad(In in) {
  Value x = in[0];
  // The widths list all the starts, and then all the ends. Opset 1 calls them "paddings".
  std::optional<Value> pads = in.attribute_or_input(in.attributes.contains("paddings") ? "paddings" : "pads", 1);
  if (pads) pads = in.measurer->known(*pads, Sign::kAny);
  const std::span<const Number> widths = pads ? pads->numbers() : std::span<const Number>();
  const Sizes axes = integers_of(in.has(3) ? in[3] : iota(in.graph, x.rank()));
  require(resolve_axes(axes, x.shape()));
  if (widths.size() != 2 * axes.size()) refuse("it has %d pads for %d axes", widths.size(), axes.size());
  const std::string mode = in.text("mode", "constant");

  Sizes before(x.rank(), 0);
  Sizes after(x.rank(), 0);
  for (size_t i = 0; i < axes.size(); ++i) {
    const int axis = x.axis(axes[i]);
    const Number& at_start = widths[i];
    const Number& at_end = widths[axes.size() + i];
    if (at_start == 0 && at_end == 0) continue;

    // A negative width crops.
    before[axis] = added_by(at_start).size();
    after[axis] = added_by(at_end).size();
    const Dim cropped_start = before[axis] - at_start.whole();
    const Dim kept = x.size(axis) - cropped_start - (after[axis] - at_end.whole());
    if (is_less(kept, 0)) refuse("it cuts more than the %s elements along axis %d", x.size(axis).to_string(), axis);
    x = sliced(x, axis, cropped_start, kept);
    if (mode != "constant") x = padded_from_within(x, axis, before[axis], after[axis], mode);
  }

  // The fill is read in every mode, since an input that is never read would be refused.
  const std::optional<Value> fill = in.attribute_or_input("value", 2);
  if (mode != "constant") return x;
  const bool has_fill = fill && !fill->is_empty();
  return padded(x, before, after, has_fill ? reshaped(*fill, {}) : in.scalar(0));
}

/// Crops or pads each axis around its middle. What is odd goes to the end.
Outputs translate_center_crop_pad(In in) {
  Value x = in[0];
  const Shape wanted = shape_from(in.sizes(1));
  const auto axes = in.get<Sizes>("axes", integers_of(iota(in.graph, x.rank())));
  if (std::ssize(axes) != wanted.rank()) refuse("it has %d sizes for %d axes", wanted.rank(), axes.size());
  require(resolve_axes(axes, x.shape()));

  Sizes before(x.rank(), 0);
  Sizes after(x.rank(), 0);
  for (int i = 0; i < wanted.rank(); ++i) {
    const int axis = x.axis(axes[i]);
    const Dim kept = min(x.size(axis), wanted.dim(i));
    x = sliced(x, axis, (x.size(axis) - kept) / 2, kept);
    before[axis] = ((wanted.dim(i) - kept) / 2).size();
    after[axis] = (wanted.dim(i) - kept - before[axis]).size();
  }
  return padded(x, before, after, in.scalar(0));
}

constexpr auto kSlicing = std::to_array<Operator>({
    {"CenterCropPad", translate_center_crop_pad, "axes"},
    {"Concat", translate_concat, "axis"},
    {"Pad", translate_pad, "mode=constant|reflect|edge|wrap paddings pads value"},
    {"Slice", translate_slice, "axes ends starts"},
    {"Split", translate_split, "axis num_outputs split"},
});

}  // namespace

std::span<const Operator> slicing_operators() { return kSlicing; }

}  // namespace lazuli::onnx_import
