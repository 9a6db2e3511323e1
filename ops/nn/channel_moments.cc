#include "lazuli/ops/nn/channel_moments.h"

#include <algorithm>
#include <cfloat>
#include <numeric>
#include <vector>

#include "lazuli/device/tensor/shape_rules.h"
#include "lazuli/graph/graph_data.h"
#include "lazuli/ops/elementwise/binary.h"
#include "lazuli/ops/elementwise/formula_gradient.h"
#include "lazuli/ops/elementwise/formulas.h"
#include "lazuli/ops/elementwise/unary.h"
#include "lazuli/ops/reduction/centering.h"
#include "lazuli/ops/reduction/reduce.h"

namespace lazuli {
namespace {

/// Terms are scaled by this before they are summed, so that the sum does not overflow. A power of two is exact, and
/// the values that it flushes to zero have no square anyway.
constexpr double kTermScale = 0x1p-24;

/// The mean distance from the mean that a channel may have before it gets a larger unit.
constexpr double kMaxSpread = 0x1p30;

std::vector<int64_t> all_but_channels(const TensorRef& x) {
  std::vector<int64_t> axes(x.shape().rank() - 1);
  std::iota(axes.begin(), axes.end(), 0);
  return axes;
}

/// Divides a per-channel sum by the number of values in a channel of `x`. That number may depend on the batch size,
/// which is known only at run time.
TensorRef divide_by_count(const TensorRef& total, const Shape& x) {
  const auto count_per_sample = static_cast<double>(without_axis(x, x.rank() - 1).elements());
  const auto formula = [count_per_sample, batched = x.batched()](const Point& point) {
    return point[0] / (batched ? count_per_sample * batch_size(point[0]) : count_per_sample);
  };
  return add_builtin_formula(make_formula("PerValue", {{"", x.sizes()}}, 1, total.dtype(), formula), {total});
}

/// The inputs of a NormalizeChannels node. The first three are x, the scale and the bias. The others are computed from
/// them: (x - mean) / unit, deviation / unit, the unit, and scale / (deviation / unit).
enum NormalizedInput : uint8_t { kValues, kGain, kOffset, kCenteredValues, kDeviation, kUnit, kFactor };

/// The usual closed form of batch normalisation's gradient. With c = x - mean, and sums and means over each channel:
///
///   dbias  = sum(g)
///   dscale = sum(g * c) / deviation
///   dx     = (g - mean(g) - c * mean(g * c) / deviation²) * scale / deviation
///
/// dx shares its two sums with the gradients of the scale and the bias, and so takes fewer passes over x than
/// differentiating the moments would. The inputs that hold the moments therefore get no gradient here. They are inputs
/// so that a second derivative can follow them.
TensorRef normalized_gradient(const Backward& backward) {
  if (backward.which > kOffset) return {};

  const TensorRef& g = backward.gradient;
  TensorRef bias_gradient = sum(g, all_but_channels(g));
  if (backward.which == kOffset) return bias_gradient;

  const TensorRef& centered_values = backward.inputs[kCenteredValues];
  const TensorRef& deviation = backward.inputs[kDeviation];
  TensorRef scale_gradient = sum(g * centered_values, all_but_channels(g)) / deviation;
  if (backward.which == kGain) return scale_gradient;

  // The unit cancels in centered_values * slope, but it has to be divided out of the factor.
  const TensorRef slope = divide_by_count(scale_gradient, g.shape()) / deviation;
  const TensorRef factor = backward.inputs[kFactor] / backward.inputs[kUnit];
  return (g - (centered_values * slope + divide_by_count(bias_gradient, g.shape()))) * factor;
}

}  // namespace

TensorRef ChannelMoments::deviation_in_units(double epsilon) const {
  // Divided by a huge unit, epsilon would underflow, and a channel without variance would then be divided by 0.
  const double smallest_epsilon = std::min<double>(epsilon, FLT_MIN);
  return sqrt(variance_in_units + maximum(epsilon / unit / unit, smallest_epsilon));
}

ChannelMoments moments_of(const TensorRef& x) {
  const std::vector<int64_t> axes = all_but_channels(x);

  // The mean takes two passes. The first gives a rounded mean, and the mean of the offsets from that is its error.
  const TensorRef rough_mean = mean(x * kTermScale, axes) / kTermScale;
  const TensorRef offsets = add_detached("ScaledOffsets", {}, x.dtype(), {x, rough_mean},
                                         [](const Point& point) { return (point[0] - point[1]) * kTermScale; });
  const TensorRef error = mean(offsets, axes) / kTermScale;

  // The unit is the smallest scale, from 1 up, that brings the mean absolute offset down to kMaxSpread.
  const TensorRef unit = maximum(mean(abs(offsets), axes) / (kTermScale * kMaxSpread), 1);

  const TensorRef in_units = centered(x, rough_mean, error) * (1 / unit);
  const TensorRef variance_in_units = mean(square(in_units), axes);
  return {.mean = rough_mean + error,
          .variance = variance_in_units * unit * unit,
          .unit = unit,
          .centered_in_units = in_units,
          .variance_in_units = variance_in_units};
}

TensorRef normalize_channels(const TensorRef& x, const TensorRef& scale, const TensorRef& bias,
                             const ChannelMoments& moments, const TensorRef& deviation) {
  // The formula reads only three of the inputs. The others are there for the gradient rule.
  const auto formula = [](const Point& point) { return point[kCenteredValues] * point[kFactor] + point[kOffset]; };
  return add_builtin(make_formula("NormalizeChannels", {}, kFactor + 1, x.dtype(), formula),
                     {x, scale, bias, moments.centered_in_units, deviation, moments.unit, scale / deviation},
                     normalized_gradient);
}

}  // namespace lazuli
