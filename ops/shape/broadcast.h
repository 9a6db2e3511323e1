// Broadcasting and its reverse, which are each other's gradient.
#pragma once

#include "lazuli/graph/graph.h"

namespace lazuli {

/// `x` repeated to fill `shape`.
TensorRef broadcast_to(const TensorRef& x, const Shape& shape);
/// `x` summed over the axes along which a tensor of `shape` would be broadcast to it.
TensorRef sum_to(const TensorRef& x, const Shape& shape);

}  // namespace lazuli
