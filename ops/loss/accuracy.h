#pragma once

#include "lazuli/graph/graph.h"

namespace lazuli {

/// 1 where the argmax of the last axis of `scores` is the i32 label, else 0, in the type of `scores`.
TensorRef accuracy(const Arg& scores, const Arg& labels);

}  // namespace lazuli
