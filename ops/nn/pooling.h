// Pools, with PyTorch's meaning. Of equal maxima, the first gets the whole gradient.
#pragma once

#include <optional>

#include "lazuli/graph/graph.h"
#include "lazuli/ops/shape/per_axis.h"

namespace lazuli {

struct PoolOptions {
  /// By default it equals the window's size.
  std::optional<PerAxis> stride;
  /// At most half the window's size. A max pool ignores the padding, and an average pool counts it as zeros.
  PerAxis padding = 0;
};

/// x [n, channels, height, width].
TensorRef max_pool2d(const Arg& x, const PerAxis& size, const PoolOptions& options = {});
TensorRef avg_pool2d(const Arg& x, const PerAxis& size, const PoolOptions& options = {});

/// x [n, channels, depth, height, width].
TensorRef max_pool3d(const Arg& x, const PerAxis& size, const PoolOptions& options = {});
TensorRef avg_pool3d(const Arg& x, const PerAxis& size, const PoolOptions& options = {});

/// [n, channels, ...] to [n, channels]. With `keepdims`, the spatial axes stay, with size 1.
TensorRef global_max_pool(const Arg& x, bool keepdims = false);
TensorRef global_avg_pool(const Arg& x, bool keepdims = false);

}  // namespace lazuli
