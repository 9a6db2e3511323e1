// Random tensors, in the type and shape of `like`, whose values are not read. They follow from the program's RandomKey,
// and are the same on every device. Each step of a loop that `like` depends on has others.
#pragma once

#include "lazuli/graph/graph.h"

namespace lazuli {

/// From 0 up to 1, in steps of 2⁻²⁴.
TensorRef random_uniform(const Arg& like);

/// With mean 0 and deviation 1.
TensorRef random_normal(const Arg& like);

}  // namespace lazuli
