#pragma once

#include "lazuli/graph/graph.h"

namespace lazuli {

/// In training, each element becomes 0 with probability `p`, and the others are divided by 1 - p. In inference, x.
/// What is dropped depends on the RandomKey, the node and the element's position alone.
TensorRef dropout(const Arg& x, double p = 0.5);

}  // namespace lazuli
