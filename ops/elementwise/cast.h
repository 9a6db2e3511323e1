#pragma once

#include "lazuli/graph/graph.h"

namespace lazuli {

/// Converts `x` to `dtype`. A float is rounded to the nearest, and integers wrap around. Floats become integers by
/// rounding towards zero, and a run fails if one is NaN or does not fit. A bool says whether x is not 0. The gradient
/// passes through a cast from one float type to another.
TensorRef cast(const Arg& x, DType dtype);

}  // namespace lazuli
