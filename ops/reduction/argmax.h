#pragma once

#include <cstdint>

#include "lazuli/graph/graph.h"

namespace lazuli {

/// The i32 place of the first maximum along `axis`, or of the first NaN. The axis has at most 2^24 elements.
TensorRef argmax(const Arg& x, int64_t axis = -1, bool keepdims = false);

/// 1 where the argmax of the last axis of `scores` is the i32 label, else 0, in the type of `scores`.
TensorRef accuracy(const Arg& scores, const Arg& labels);

}  // namespace lazuli
