// The mean and variance of each channel, without cancellation and without overflow.
#pragma once

#include "lazuli/graph/graph.h"

namespace lazuli {

struct ChannelMoments {
  /// The variance is the biased one.
  TensorRef mean;
  TensorRef variance;

  /// For each channel: 1, unless its squares would overflow.
  TensorRef unit;
  /// x - mean and the variance, in that unit.
  TensorRef centered_in_units;
  TensorRef variance_in_units;

  /// sqrt(variance + epsilon), in that unit.
  TensorRef deviation_in_units(double epsilon) const;
};

/// Over all axes of `x` but the last.
ChannelMoments moments_of(const TensorRef& x);

/// (x - mean) / deviation * scale + bias, from x's own moments and their deviation_in_units.
TensorRef normalize_channels(const TensorRef& x, const TensorRef& scale, const TensorRef& bias,
                             const ChannelMoments& moments, const TensorRef& deviation);

}  // namespace lazuli
