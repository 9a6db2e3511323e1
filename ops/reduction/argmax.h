#pragma once

#include <cstdint>

#include "lazuli/graph/graph.h"

namespace lazuli {

/// The i32 position of the first maximum along `axis`, or of the first NaN. The axis has at most 2^24 elements.
TensorRef argmax(const Arg& x, int64_t axis = -1, bool keepdims = false);

}  // namespace lazuli
