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

/// `total` over the number of values that a channel of `x` has.
TensorRef per_value(const TensorRef& total, const Shape& x) {
  const auto each = static_cast<double>(without_axis(x, x.rank() - 1).elements());
  const auto formula = [each, batched = x.batched()](const Point& point) {
    return point[0] / (batched ? each * batch_size(point[0]) : each);
  };
  return add_builtin_formula(make_formula("PerValue", {{"", x.sizes()}}, 1, total.dtype(), formula), {total});
}

enum NormalizedInput : uint8_t { kValues, kGain, kOffset, kCenteredValues, kDeviation, kUnit, kFactor };

/// The usual closed form. With c = x - mean, and means over each channel:
///
///   dx = (g - mean(g) - c * mean(g * c) / deviation²) * scale / deviation
///
/// It shares its two sums with the gradients of the scale and the bias, and so takes fewer passes over x than
/// differentiating the moments would. The inputs that hold the moments therefore get no gradient here. They are inputs
/// so that a second derivative can follow them.
TensorRef normalized_gradient(const Backward& backward) {
  if (backward.which > kOffset) return {};
  const TensorRef& g = backward.gradient;
  TensorRef total = sum(g, all_but_channels(g));
  if (backward.which == kOffset) return total;

  const TensorRef& centered_values = backward.inputs[kCenteredValues];
  const TensorRef& deviation = backward.inputs[kDeviation];
  TensorRef along_values = sum(g * centered_values, all_but_channels(g)) / deviation;
  if (backward.which == kGain) return along_values;

  const TensorRef slope = per_value(along_values, g.shape()) / deviation;
  const TensorRef factor = backward.inputs[kFactor] / backward.inputs[kUnit];
  return (g - (centered_values * slope + per_value(total, g.shape()))) * factor;
}

}  // namespace

TensorRef ChannelMoments::deviation_in_units(double epsilon) const {
  // Divided by a huge unit, epsilon would underflow, and a channel without variance would then be divided by 0.
  const double smallest_epsilon = std::min<double>(epsilon, FLT_MIN);
  return sqrt(variance_in_units + maximum(epsilon / unit / unit, smallest_epsilon));
}

ChannelMoments moments_of(const TensorRef& x) {
  const std::vector<int64_t> axes = all_but_channels(x);
  const TensorRef rough_mean = mean(x * kTermScale, axes) / kTermScale;
  const TensorRef offsets = add_detached("ScaledOffsets", {}, x.dtype(), {x, rough_mean},
                                         [](const Point& point) { return (point[0] - point[1]) * kTermScale; });
  const TensorRef error = mean(offsets, axes) / kTermScale;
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
  const auto formula = [](const Point& point) { return point[kCenteredValues] * point[kFactor] + point[kOffset]; };
  return add_builtin(make_formula("NormalizeChannels", {}, kFactor + 1, x.dtype(), formula),
                     {x, scale, bias, moments.centered_in_units, deviation, moments.unit, scale / deviation},
                     normalized_gradient);
}

}  // namespace lazuli
