#pragma once

#include "lazuli/graph/rewrite.h"

namespace lazuli {

/// For a `div` or `mul` that ends a normalisation of the last axis which is written out in arithmetic, as exporters
/// write it: the one row kernel that does it all. Else not valid. It knows c / sqrt(mean(c²) + epsilon), and c times
/// the reciprocal, where c is x or x - mean(x).
TensorRef recognize_normalization(const Rewrite& in);

}  // namespace lazuli
