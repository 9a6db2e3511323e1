// Resize and Upsample. Their filters are separable, so the axes are resized one after another.
//
// Along one axis, output element i maps to a fractional source coordinate s(i). It is a weighted sum of the input
// elements floor(s(i)) + offset, for a few offsets around 0. All indices and weights are known at import, so each
// offset becomes one gather and one multiplication.
#include <algorithm>
#include <cmath>

#include "lazuli/io/onnx/operators/operators.h"

namespace lazuli::onnx_import {
namespace {

/// How one axis is resized.
struct AxisResize {
  int axis;
  double input_size;
  double output_size;
  double scale;
  /// The region of interest, in fractions of the input's axis.
  double start = 0;
  double end = 1;

  bool covers_whole_axis() const { return start == 0 && end == 1; }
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
    std::vector<double> sources(static_cast<size_t>(resize.output_size));
    for (size_t i = 0; i < sources.size(); ++i) sources[i] = source_coordinate(static_cast<double>(i), resize);

    Value y = mode_ == "nearest" ? nearest(x, resize, sources) : interpolated(x, resize, sources, radius);
    if (!crops()) return y;

    // The region may extend beyond the input, where the output is a constant.
    const Value is_inside = per_output(Type::kBool, resize, [&](size_t i) {
      return sources[i] >= 0 && sources[i] <= resize.input_size - 1 ? 1.0 : 0.0;
    });
    return selected(along_axis(is_inside, resize.axis, x.rank()), y, in_.scalar(in_.number("extrapolation_value", 0)));
  }

 private:
  using OfOutput = absl::FunctionRef<double(size_t output)>;

  /// A known vector with one element for each output along the axis.
  Value per_output(Type type, const AxisResize& resize, OfOutput element) const {
    const Shape shape = {static_cast<int64_t>(resize.output_size)};
    return Value::tabulate(in_.graph, type, shape, [&](const Sizes& index) { return Number{element(index[0])}; });
  }

  /// For each output, the element of x at input_index(output). An index beyond either end reads the edge.
  Value read_clamped(const Value& x, const AxisResize& resize, OfOutput input_index) const {
    const auto clamped = [&](size_t i) { return std::clamp(input_index(i), 0.0, resize.input_size - 1); };
    return index_selected(x, resize.axis, integers_of(per_output(Type::kInt64, resize, clamped)));
  }

  Value nearest(const Value& x, const AxisResize& resize, const std::vector<double>& sources) const {
    return read_clamped(x, resize, [&](size_t i) { return nearest_index(sources[i], resize); });
  }

  Value interpolated(const Value& x, const AxisResize& resize, const std::vector<double>& sources, int radius) const {
    // The weights of each output are normalised so that they sum to 1.
    std::vector<double> totals(sources.size());
    for (size_t i = 0; i < sources.size(); ++i) {
      for (int offset = 1 - radius; offset <= radius; ++offset) totals[i] += filter_weight(sources[i], offset, resize);
    }

    std::optional<Value> y;
    for (int offset = 1 - radius; offset <= radius; ++offset) {
      const Value weights = per_output(x.type(), resize, [&](size_t i) {
        return totals[i] == 0 ? 0 : filter_weight(sources[i], offset, resize) / totals[i];
      });
      if (weights.uniform() == 0) continue;

      const Value neighbours = read_clamped(x, resize, [&](size_t i) { return std::floor(sources[i]) + offset; });
      const Value term = binary(Opcode::kMul, neighbours, along_axis(weights, resize.axis, x.rank()));
      y = y ? binary(Opcode::kAdd, *y, term) : term;
    }
    if (!y) refuse("no element of axis %d has any weight", resize.axis);
    return *y;
  }

  /// The input coordinate of an output element, by the formulas of ONNX's "coordinate_transformation_mode".
  double source_coordinate(double output, const AxisResize& resize) const {
    const auto [axis, input_size, output_size, scale, start, end] = resize;
    const bool has_one_output = output_size <= 1;

    if (coordinates_ == "asymmetric") return output / scale;
    if (coordinates_ == "tf_half_pixel_for_nn") return (output + 0.5) / scale;
    if (coordinates_ == "align_corners") return has_one_output ? 0 : output * (input_size - 1) / (output_size - 1);
    if (crops()) {
      const double fraction = has_one_output ? (start + end) / 2 : start + output * (end - start) / (output_size - 1);
      return (input_size - 1) * fraction;
    }

    // The remaining modes are variants of "half_pixel".
    if (coordinates_ == "pytorch_half_pixel" && has_one_output) return 0;
    const double shift = coordinates_ == "half_pixel_symmetric" ? (input_size - output_size / scale) / 2 : 0;
    return shift + (output + 0.5) / scale - 0.5;
  }

  double nearest_index(double exact_source, const AxisResize& resize) const {
    // Rounding to float removes the tiny errors by which a coordinate could miss an exact integer or half.
    const auto source = static_cast<float>(exact_source);
    if (in_.opset < 11) return resize.scale < 1 ? std::ceil(source) : std::floor(source);
    if (rounding_ == "floor") return std::floor(source);
    if (rounding_ == "ceil") return std::ceil(source);
    return rounding_ == "round_prefer_ceil" ? std::floor(source + 0.5) : std::ceil(source - 0.5);
  }

  /// Distances are multiplied by this. To prevent aliasing, it widens the filter as much as the image shrinks.
  double filter_scale(const AxisResize& resize) const { return antialiases_ ? std::min(resize.scale, 1.0) : 1; }

  /// How many input elements on each side contribute to an output. Refuses a filter whose tables would be too large.
  int filter_radius(const AxisResize& resize) const {
    constexpr double kMaxRadius = 128;
    const double support = mode_ == "cubic" ? 2 : 1;
    const double radius = mode_ == "nearest" ? 0 : std::ceil(support / filter_scale(resize));
    if (radius > kMaxRadius) refuse("antialias would take over %g elements for each", 2 * kMaxRadius);

    const double weights = resize.output_size * std::max(2 * radius, 1.0);
    if (weights > kMaxKnownElements) refuse("axis %d would need %.0f weights; the limit is 2^20", resize.axis, weights);
    return static_cast<int>(radius);
  }

  /// The weight of the input element floor(source) + offset, before normalisation.
  double filter_weight(double source, int offset, const AxisResize& resize) const {
    const double index = std::floor(source) + offset;
    if (excludes_outside_ && (index < 0 || index >= resize.input_size)) return 0;

    const double d = std::abs(index - source) * filter_scale(resize);
    if (mode_ != "cubic") return std::max(1 - d, 0.0);

    // Keys' cubic convolution kernel.
    if (d <= 1) return ((cubic_a_ + 2) * d - (cubic_a_ + 3)) * d * d + 1;
    return d < 2 ? cubic_a_ * (((d - 5) * d + 8) * d - 4) : 0;
  }

  In in_;
  std::string mode_;
  std::string coordinates_;
  std::string rounding_;
  double cubic_a_;
  bool antialiases_;
  bool excludes_outside_;
};

std::string aspect_ratio_policy(In in) { return in.text("keep_aspect_ratio_policy", "stretch"); }

/// If the node gives sizes, its policy may treat them as bounds, and ask for the same scale on all axes.
void keep_aspect_ratio(In in, std::vector<AxisResize>& resizes) {
  const std::string policy = aspect_ratio_policy(in);
  if (policy == "stretch" || resizes.empty()) return;

  const auto [smallest, largest] = std::ranges::minmax(resizes, {}, &AxisResize::scale);
  const double scale = policy == "not_larger" ? smallest.scale : largest.scale;
  for (AxisResize& resize : resizes) {
    resize.scale = scale;
    resize.output_size = std::floor(scale * resize.input_size + 0.5);
  }
}

/// Reads the node's scales or sizes. The inputs are x, the region, the scales and the sizes, or before opset 11 only x
/// and the scales.
std::vector<AxisResize> axis_resizes(In in, bool crops) {
  const Value& x = in[0];
  const auto axes = in.get<Sizes>("axes", integers_of(arange(in.graph, x.rank())));
  require(resolve_axes(axes, x.shape()));

  const std::optional<Value> scales = in.attribute_or_input("scales", in.opset < 11 ? 1 : 2);
  const bool has_sizes = in.has(3) && in[3].shape().elements() > 0;
  if (!has_sizes && !scales) refuse("it has neither scales nor sizes");
  const std::span<const Number> targets = (has_sizes ? in[3] : *scales).numbers();
  // The region lists all the starts, and then all the ends.
  const std::span<const Number> region = in.has(1) && crops ? in[1].numbers() : std::span<const Number>();
  if (targets.size() != axes.size() || (!region.empty() && region.size() != 2 * axes.size()))
    refuse("its sizes, scales or region are not for %d axes", axes.size());

  std::vector<AxisResize> resizes;
  for (size_t i = 0; i < axes.size(); ++i) {
    AxisResize resize = {x.axis(axes[i])};
    if (!region.empty()) {
      resize.start = region[i].plain();
      resize.end = region[axes.size() + i].plain();
    }

    // The batch may be listed, provided that it is left as it is.
    const Number unchanged_batch = {1, has_sizes ? Unit::kBatchSize : Unit::kOne};
    const bool is_unchanged = resize.covers_whole_axis() && targets[i] == unchanged_batch;
    if (x.size(resize.axis) == kBatch && is_unchanged && aspect_ratio_policy(in) == "stretch") continue;

    resize.input_size = static_cast<double>(x.fixed_size(axes[i]));
    if (has_sizes) {
      resize.output_size = targets[i].plain();
      resize.scale = resize.output_size / resize.input_size;
    } else {
      resize.scale = targets[i].plain();
      resize.output_size = std::floor(static_cast<float>(resize.input_size * resize.scale));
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
    const bool is_valid =
        resize.input_size >= 1 && resize.output_size >= 1 && std::isfinite(resize.start) && std::isfinite(resize.end);
    if (!is_valid)
      refuse("axis %d cannot go from %g to %g elements", resize.axis, resize.input_size, resize.output_size);
    if (resize.scale != 1 || !resize.covers_whole_axis()) y = resampler.apply(y, resize);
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
