#pragma once

#include <array>
#include <cstdint>

#include "lazuli/graph/graph.h"
#include "lazuli/ops/shape/per_axis.h"

namespace lazuli {

enum class ResizeMode : uint8_t { kNearest, kBilinear };
/// Internal: the names of the modes in graph files.
inline constexpr std::array kResizeModeNames = {"nearest", "bilinear"};

/// Resizes x [n, channels, height, width] to `size`, as PyTorch's interpolate does without antialiasing.
/// `align_corners` is for kBilinear. It aligns the centres of the corner pixels, instead of their outer edges.
TensorRef resize(const Arg& x, const PerAxis& size, ResizeMode mode = ResizeMode::kNearest, bool align_corners = false);

}  // namespace lazuli
