#pragma once

#include <array>
#include <cstdint>

#include "lazuli/graph/graph.h"

namespace lazuli {

/// The floats of 16 bits: IEEE's binary16, and bfloat16.
enum class ShortFloat : uint8_t { kF16, kBf16 };
/// Internal: in the order of ShortFloat, as files spell them.
inline constexpr std::array<const char*, 2> kShortFloatNames = {"f16", "bf16"};

/// The nearest number that `format` has, ties to even, or an infinity beyond its range. The result keeps x's type, and
/// the gradient passes unchanged.
TensorRef round_to(const Arg& x, ShortFloat format);

/// Internal: the same for one number.
double rounded_to(double x, ShortFloat format);

}  // namespace lazuli
