#pragma once

#include "lazuli/graph/graph.h"

namespace lazuli {

/// The running sums along `axis`: each element plus all before it. Integers wrap around.
TensorRef cumsum(const Arg& x, int64_t axis);

}  // namespace lazuli
