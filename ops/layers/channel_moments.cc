#include "lazuli/ops/layers/channel_moments.h"

#include <algorithm>
#include <cfloat>
#include <numeric>
#include <vector>

#include "lazuli/ops/building_blocks.h"
#include "lazuli/ops/layers/centering.h"
#include "lazuli/ops/ops.h"

namespace lazuli {
namespace {

/// Terms are scaled by this before they are summed, so that the sum does not overflow. A power of two is exact, and
/// the values that it flushes to zero have no square anyway.
constexpr double kTermScale = 0x1p-24;

/// The mean distance from the mean that a channel may have before it gets a larger unit.
constexpr double kMaxSpread = 0x1p30;

}  // namespace

TensorRef ChannelMoments::deviation_in_units(double epsilon) const {
  // In the unit of a huge channel epsilon would vanish, and one without variance would be divided by 0.
  const double smallest_epsilon = std::min<double>(epsilon, FLT_MIN);
  return sqrt(variance_in_units + maximum(epsilon / unit / unit, smallest_epsilon));
}

ChannelMoments moments_of(const TensorRef& x) {
  std::vector<int64_t> axes(x.shape().rank() - 1);
  std::iota(axes.begin(), axes.end(), 0);

  const TensorRef rough_mean = mean(x * kTermScale, axes) / kTermScale;
  const TensorRef offsets = add_detached("ScaledOffsets", "", x.dtype(), {x, rough_mean},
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

}  // namespace lazuli
