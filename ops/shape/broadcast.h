// Giving a tensor a shape that it is known to fit.
#pragma once

#include "lazuli/graph/graph.h"

namespace lazuli {

/// `x` repeated along its axes of size 1, and along new ones in front, to fill `shape`. Where the sizes are free, each
/// run checks that they fit.
TensorRef broadcast_to(const Arg& x, const Shape& shape);
/// `x` itself, in a run that gives it this shape. Any other run fails. It joins free sizes that are equal although they
/// are written differently, such as `2 * (height / 2)` and `height`.
TensorRef ensure_shape(const Arg& x, const Shape& shape);

}  // namespace lazuli
