#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "lazuli/graph/graph.h"

namespace lazuli {

enum class PadMode : uint8_t {
  kConstant,
  kReflect,    ///< Mirrored about the edge, which is not repeated. It is narrower than the axis.
  kReplicate,  ///< The edge, repeated.
  kCircular,   ///< The other end. It is no wider than the axis.
};
/// Internal: as in graph files.
inline constexpr std::array kPadModeNames = {"constant", "reflect", "replicate", "circular"};

/// As in PyTorch, `padding` has the widths before and after the last axis, then those of the one before it, and so on:
/// {left, right, top, bottom}. None is negative. x may be of any type.
TensorRef pad(const Arg& x, const std::vector<int64_t>& padding, PadMode mode = PadMode::kConstant, Exact value = 0);

}  // namespace lazuli
