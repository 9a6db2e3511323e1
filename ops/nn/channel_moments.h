// The mean and variance of each channel, for batch normalisation. The channels are the last axis here.
//
// The textbook formulas fail in two ways. If a channel has a large offset, the rounding error of its mean can exceed
// its spread, so that error is measured and subtracted too. If it has a large spread, its squares overflow, so it is
// divided by a per-channel scale, its "unit", before it is squared. The unit cancels in (x - mean) / deviation.
#pragma once

#include "lazuli/graph/graph.h"

namespace lazuli {

/// `centered_in_units` has the shape of x, and the other tensors are [channels].
struct ChannelMoments {
  /// The variance is the biased one.
  TensorRef mean;
  TensorRef variance;

  /// The channel's scale. It is 1, unless the squares could overflow.
  TensorRef unit;
  /// (x - mean) / unit.
  TensorRef centered_in_units;
  /// variance / unit².
  TensorRef variance_in_units;

  /// sqrt(variance + epsilon) / unit.
  TensorRef deviation_in_units(double epsilon) const;
};

/// Computes the moments of `x` [..., channels] by reducing all axes but the last.
ChannelMoments moments_of(const TensorRef& x);

/// (x - mean) / deviation * scale + bias. `moments` must be moments_of(x), and `deviation` their deviation_in_units(),
/// because the gradient rule relies on that.
TensorRef normalize_channels(const TensorRef& x, const TensorRef& scale, const TensorRef& bias,
                             const ChannelMoments& moments, const TensorRef& deviation);

}  // namespace lazuli
