#pragma once

#include "lazuli/graph/graph.h"

namespace lazuli {

/// Converts `x` to `dtype`. Floats become integers by rounding towards zero, and a run fails if one is NaN or does not
/// fit. The gradient passes through a cast from one float type to another.
TensorRef cast(const Arg& x, DType dtype);

}  // namespace lazuli
