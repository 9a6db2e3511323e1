#pragma once

#include "lazuli/graph/graph.h"

namespace lazuli {

struct BatchNormOptions {
  /// Each training step sets running = (1 - momentum) * running + momentum * the batch's statistic.
  double momentum = 0.1;
  double epsilon = 1e-5;
  /// If true, training also normalises with the running statistics, and does not update them. They may then be any
  /// tensors.
  bool frozen_statistics = false;
};

/// (x - mean) / sqrt(variance + epsilon) * scale + bias for each channel, which is axis 1. The other inputs are
/// [channels]. In training the statistics are the batch's, which needs at least two values a channel; a Trainer also
/// moves `running_mean` and `running_variance`, which are frozen parameters, towards them. Inference uses those.
TensorRef batch_norm(const Arg& x, const Arg& scale, const Arg& bias, const Arg& running_mean,
                     const Arg& running_variance, const BatchNormOptions& options = {});

}  // namespace lazuli
