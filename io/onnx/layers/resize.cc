// Resize and Upsample. Their filters are separable, so the axes are resized one after another.
//
// Along one axis, output element i maps to a fractional source coordinate s(i). It is a weighted sum of the input
// elements floor(s(i)) + offset, for a few offsets around 0. Each offset becomes one gather and one
// multiplication. The indices and weights are computed in double: at import, or by the graph if the axis is free.
#include <algorithm>
#include <cmath>

#include "lazuli/io/onnx/operators/operators.h"

namespace lazuli::onnx_import {
namespace {

/// How one axis is resized.
struct AxisResize {
  int axis;
  Dim input_size;
  Dim output_size;
  /// A double. It differs from the ratio of the sizes if the node gives it, and the output's size is rounded.
  Value scale;
  /// The region of interest, in fractions of the input's axis.
  Value start = scalar_value(scale.graph(), Type::kDouble, 0);
  Value end = scalar_value(scale.graph(), Type::kDouble, 1);

  bool covers_whole_axis() const { return start.uniform() == 0 && end.uniform() == 1; }
};

class Resampler {
 public:
  /// Before opset 11, there was no choice of coordinates or rounding.
  explicit Resampler(In in)
      : in_(in),
        mode_(in.text("mode", "nearest")),
        coordinates_(in.text("coordinate_transformation_mode", in.opset < 11 ? "asymmetric" : "half_pixel")),
        rounding_(in.text("nearest_mode", "round_prefer_floor")),
        cubic_a_(in.number("cubic_coeff_a", -0.75)),
        antialiases_(in.flag("antialias")),
        excludes_outside_(in.flag("exclude_outside")) {}

  /// Whether the region of interest is used.
  bool crops() const { return coordinates_ == "tf_crop_and_resize"; }

  Value apply(const Value& x, const AxisResize& resize) const {
    const int radius = filter_radius(resize);
    const Value sources = source_coordinates(resize);
    Value y = mode_ == "nearest" ? read_clamped(x, resize, nearest_indices(sources, resize))
                                 : interpolated(x, resize, sources, radius);
    if (!crops()) return y;

    // The region may extend beyond the input, where the output is a constant.
    const Value outside = in_.scalar(in_.number("extrapolation_value", 0));
    return selected(along_axis(lies_in_input(sources, resize), resize.axis, x.rank()), y, outside);
  }

 private:
  Value number(const Number& value) const { return scalar_value(in_.graph, Type::kDouble, value); }

  static Value within_input(const Value& coordinates, const AxisResize& resize) {
    return clamped(coordinates, 0, Number::of_size(resize.input_size - 1));
  }
  static Value lies_in_input(const Value& coordinates, const AxisResize& resize) {
    return binary(Opcode::kEqual, coordinates, within_input(coordinates, resize));
  }

  /// The elements of x at these whole coordinates. One beyond either end reads the edge.
  static Value read_clamped(const Value& x, const AxisResize& resize, const Value& coordinates) {
    return index_selected(x, resize.axis, cast_to(within_input(coordinates, resize), Type::kInt32));
  }

  Value interpolated(const Value& x, const AxisResize& resize, const Value& sources, int radius) const {
    const Value floors = unary(Opcode::kFloor, sources);
    std::vector<Value> weights;
    for (int offset = 1 - radius; offset <= radius; ++offset)
      weights.push_back(filter_weights(floors + offset, sources, resize));

    // The weights of each output are normalised so that they sum to 1.
    Value total = weights[0];
    for (const Value& each : std::span(weights).subspan(1)) total = total + each;
    total = selected(logical_not(total), number(1), total);

    std::optional<Value> y;
    for (int offset = 1 - radius; offset <= radius; ++offset) {
      const Value shares = cast_to(weights[offset + radius - 1] / total, x.type());
      if (shares.uniform() == 0) continue;
      const Value term = read_clamped(x, resize, floors + offset) * along_axis(shares, resize.axis, x.rank());
      y = y ? *y + term : term;
    }
    if (!y) refuse("no element of axis %d has any weight", resize.axis);
    return *y;
  }

  /// The input coordinate of each output element, by the formulas of ONNX's "coordinate_transformation_mode".
  Value source_coordinates(const AxisResize& resize) const {
    const Value outputs = cast_to(iota(in_.graph, resize.output_size), Type::kDouble);
    if (coordinates_ == "asymmetric") return outputs / resize.scale;
    if (coordinates_ == "tf_half_pixel_for_nn") return (outputs + 0.5) / resize.scale;

    const Value input_size = number(Number::of_size(resize.input_size));
    const Value output_size = number(Number::of_size(resize.output_size));
    const Value has_one_output = binary(Opcode::kEqual, output_size, 1);
    const Value gaps = binary(Opcode::kMax, output_size - 1, 1);
    if (coordinates_ == "align_corners") return outputs * (input_size - 1) / gaps;
    if (crops()) {
      const Value fractions = outputs * (resize.end - resize.start) / gaps + resize.start;
      return selected(has_one_output, (resize.start + resize.end) / 2, fractions) * (input_size - 1);
    }

    // The remaining modes are variants of "half_pixel".
    Value centers = (outputs + 0.5) / resize.scale;
    if (coordinates_ == "half_pixel_symmetric") centers = centers + (input_size - output_size / resize.scale) / 2;
    return coordinates_ == "pytorch_half_pixel" ? selected(has_one_output, number(0), centers - 0.5) : centers - 0.5;
  }

  Value nearest_indices(const Value& exact_sources, const AxisResize& resize) const {
    // Rounding to float removes the tiny errors by which a coordinate could miss an exact integer or half.
    const Value sources = cast_to(cast_to(exact_sources, Type::kFloat), Type::kDouble);
    if (in_.opset < 11)
      return selected(binary(Opcode::kLess, resize.scale, 1), rounded_up(sources), unary(Opcode::kFloor, sources));
    if (rounding_ == "floor") return unary(Opcode::kFloor, sources);
    if (rounding_ == "ceil") return rounded_up(sources);
    return rounding_ == "round_prefer_ceil" ? unary(Opcode::kFloor, sources + 0.5) : rounded_up(sources - 0.5);
  }

  /// Distances are multiplied by this. To prevent aliasing, it widens the filter as much as the image shrinks.
  double filter_scale(const AxisResize& resize) const {
    return antialiases_ ? std::min(static_cast<double>(single_number(resize.scale).plain()), 1.0) : 1;
  }

  /// How many input elements on each side contribute to an output. Refuses a filter whose tables would be too large.
  int filter_radius(const AxisResize& resize) const {
    constexpr double kMaxRadius = 128;
    const double support = mode_ == "cubic" ? 2 : 1;
    const double radius = mode_ == "nearest" ? 0 : std::ceil(support / filter_scale(resize));
    if (radius > kMaxRadius) refuse("antialias would take over %g elements for each", 2 * kMaxRadius);

    const double weights = resize.output_size.lower_bound() * std::max(2 * radius, 1.0);
    if (weights > kMaxKnownElements) refuse("axis %d would need %.0f weights; the limit is 2^20", resize.axis, weights);
    return static_cast<int>(radius);
  }

  /// Keys' cubic convolution kernel, at distances from 0.
  Value cubic_weights(const Value& d) const {
    const Value near = (d * (cubic_a_ + 2) - (cubic_a_ + 3)) * d * d + 1;
    const Value far = (((d - 5) * d + 8) * d - 4) * cubic_a_;
    return selected(binary(Opcode::kLessEqual, d, 1), near, selected(binary(Opcode::kLess, d, 2), far, number(0)));
  }

  /// The weights of the input elements at `indices`, before normalisation.
  Value filter_weights(const Value& indices, const Value& sources, const AxisResize& resize) const {
    const Value distances = unary(Opcode::kAbs, indices - sources) * filter_scale(resize);
    const Value weights = mode_ == "cubic" ? cubic_weights(distances) : binary(Opcode::kMax, number(1) - distances, 0);
    return excludes_outside_ ? selected(lies_in_input(indices, resize), weights, number(0)) : weights;
  }

  In in_;
  std::string mode_;
  std::string coordinates_;
  std::string rounding_;
  double cubic_a_;
  bool antialiases_;
  bool excludes_outside_;
};

/// If the node gives sizes, its policy may treat them as bounds, and ask for the same scale on all axes.
void keep_aspect_ratio(In in, std::vector<AxisResize>& resizes) {
  const std::string policy = in.text("keep_aspect_ratio_policy", "stretch");
  if (policy == "stretch" || resizes.empty()) return;

  Value scale = resizes[0].scale;
  for (const AxisResize& resize : resizes)
    scale = binary(policy == "not_larger" ? Opcode::kMin : Opcode::kMax, scale, resize.scale);
  for (AxisResize& resize : resizes) {
    resize.scale = scale;
    resize.output_size = single_number(unary(Opcode::kFloor, scale * Number::of_size(resize.input_size) + 0.5)).whole();
  }
}

/// `target` is the axis's size or its scale.
AxisResize axis_resize(In in, int axis, const Value& target, bool is_size) {
  const Value& x = in[0];
  const Value input_size = cast_to(size_value(x.graph(), x.size(axis)), Type::kDouble);
  const Value given = cast_to(target, Type::kDouble);
  if (is_size) return {axis, x.size(axis), single_number(target).whole(), given / input_size};

  Value output_size = unary(Opcode::kFloor, cast_to(input_size * given, Type::kFloat));
  if (!given.is_known()) {
    // ONNX's reference spaces the outputs by their number before it is rounded, and its runtimes by that afterwards.
    if (in.text("coordinate_transformation_mode", "") == "align_corners")
      refuse("with align_corners, its scales must be constants");
    output_size = in.measurer->known(cast_to(output_size, Type::kInt64));
  }
  return {axis, x.size(axis), single_number(output_size).whole(), given};
}

/// Reads the node's scales or sizes. The inputs are x, the region, the scales and the sizes, or before opset 11 only x
/// and the scales.
std::vector<AxisResize> axis_resizes(In in, bool crops) {
  const Value& x = in[0];
  const auto axes = in.get<Sizes>("axes", integers_of(iota(in.graph, x.rank())));
  require(resolve_axes(axes, x.shape()));

  const std::optional<Value> scales = in.attribute_or_input("scales", in.opset < 11 ? 1 : 2);
  const bool has_sizes = in.has(3) && !in[3].is_empty();
  if (!has_sizes && !scales) refuse("it has neither scales nor sizes");
  const Value targets = has_sizes ? in.sizes(3) : *scales;

  // The region lists all the starts, and then all the ends.
  const int64_t count = std::ssize(axes);
  const bool has_region = in.has(1) && crops && !in[1].is_empty();
  if (targets.shape() != Shape{count} || (has_region && in[1].shape() != Shape{2 * count}))
    refuse("its sizes, scales or region are not for %d axes", count);

  std::vector<AxisResize> resizes;
  for (int64_t i = 0; i < count; ++i) {
    AxisResize resize = axis_resize(in, x.axis(axes[i]), element_of(targets, i), has_sizes);
    if (has_region) {
      resize.start = cast_to(element_of(in[1], i), Type::kDouble);
      resize.end = cast_to(element_of(in[1], count + i), Type::kDouble);
    }
    resizes.push_back(resize);
  }
  if (has_sizes) keep_aspect_ratio(in, resizes);
  return resizes;
}

Outputs translate_resize(In in) {
  if (!in[0].is_float() && in.text("mode", "nearest") != "nearest") refuse("only floats can be interpolated");

  const Resampler resampler(in);
  Value y = in[0];
  for (const AxisResize& resize : axis_resizes(in, resampler.crops())) {
    if (is_less(resize.input_size, 1) || is_less(resize.output_size, 1) ||
        !std::isfinite((resize.start + resize.end).uniform().value_or(0)))
      refuse("axis %d cannot go from %s to %s elements", resize.axis, resize.input_size.to_string(),
             resize.output_size.to_string());
    if (resize.scale.uniform() != 1 || !resize.covers_whole_axis()) y = resampler.apply(y, resize);
  }
  return y;
}

constexpr auto kResizing = std::to_array<Operator>({
    {"Resize", translate_resize,
     "antialias axes coordinate_transformation_mode=half_pixel|half_pixel_symmetric|pytorch_half_pixel|align_corners|"
     "asymmetric|tf_crop_and_resize|tf_half_pixel_for_nn cubic_coeff_a exclude_outside extrapolation_value "
     "keep_aspect_ratio_policy=stretch|not_larger|not_smaller mode=nearest|linear|cubic "
     "nearest_mode=round_prefer_floor|round_prefer_ceil|floor|ceil"},
    {"Upsample", translate_resize, "mode=nearest|linear|bilinear scales"},
});

}  // namespace

std::span<const Operator> resize_operators() { return kResizing; }

}  // namespace lazuli::onnx_import
