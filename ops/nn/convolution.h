// Convolutions, with PyTorch's meaning. The first axis of x need not be the batch.
#pragma once

#include <cstdint>

#include "lazuli/graph/graph.h"
#include "lazuli/ops/shape/per_axis.h"

namespace lazuli {

struct ConvOptions {
  PerAxis stride = 1;
  /// Zeros at both ends.
  PerAxis padding = 0;
  PerAxis dilation = 1;
  int64_t groups = 1;
  /// With a stride, several output sizes of a transposed convolution match the same x. It gives the smallest plus this.
  PerAxis output_padding = 0;
};

/// x [n, channels, height, width], weights [filters, channels / groups, kernel height, kernel width], bias [filters].
TensorRef conv2d(const Arg& x, const Arg& weights, const ConvOptions& options = {});
TensorRef conv2d(const Arg& x, const Arg& weights, const Arg& bias, const ConvOptions& options = {});
/// With one spatial axis.
TensorRef conv1d(const Arg& x, const Arg& weights, const ConvOptions& options = {});
TensorRef conv1d(const Arg& x, const Arg& weights, const Arg& bias, const ConvOptions& options = {});

/// With three: depth, height and width.
TensorRef conv3d(const Arg& x, const Arg& weights, const ConvOptions& options = {});
TensorRef conv3d(const Arg& x, const Arg& weights, const Arg& bias, const ConvOptions& options = {});

/// The gradient of a convolution by its input. The weights are [channels, filters / groups, kernel sizes...].
TensorRef conv_transpose2d(const Arg& x, const Arg& weights, const ConvOptions& options = {});
TensorRef conv_transpose2d(const Arg& x, const Arg& weights, const Arg& bias, const ConvOptions& options = {});
TensorRef conv_transpose1d(const Arg& x, const Arg& weights, const ConvOptions& options = {});
TensorRef conv_transpose1d(const Arg& x, const Arg& weights, const Arg& bias, const ConvOptions& options = {});
TensorRef conv_transpose3d(const Arg& x, const Arg& weights, const ConvOptions& options = {});
TensorRef conv_transpose3d(const Arg& x, const Arg& weights, const Arg& bias, const ConvOptions& options = {});

}  // namespace lazuli
