#pragma once

#include <array>
#include <cstdint>

#include "lazuli/graph/graph.h"
#include "lazuli/ops/shape/per_axis.h"

namespace lazuli {

enum class ResizeMode : uint8_t { kNearest, kBilinear };
/// Internal: as in graph files.
inline constexpr std::array kResizeModeNames = {"nearest", "bilinear"};

/// x [n, channels, height, width] at another `size`, as PyTorch's interpolate gives it, without antialiasing.
/// With `align_corners`, which is for kBilinear, the centres of the corner pixels stay in place, and not their edges.
TensorRef resize(const Arg& x, const PerAxis& size, ResizeMode mode = ResizeMode::kNearest, bool align_corners = false);

}  // namespace lazuli
