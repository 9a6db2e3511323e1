// Computing only those columns of an affine layer that `take` or `select` then choose.
#pragma once

#include "lazuli/graph/rewrite.h"

namespace lazuli {

/// The rewrite rules of the two. They apply if x is matmul(a [batch, k], w [k, n]), with or without a bias [n] added,
/// nothing else reads it, and a sample chooses at most an eighth of its columns.
TensorRef take_from_layer(double fill, const Rewrite& take);
TensorRef select_from_layer(int64_t buckets, const Rewrite& select);

}  // namespace lazuli
