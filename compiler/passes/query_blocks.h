// Taking attention's queries in blocks, so that each block's scores stay in cache. Two passes share this.
#pragma once

#include "lazuli/compiler/rewrite/computation.h"

namespace lazuli {

/// How many queries to take at a time. That is all of them unless the device runs tiles, as the CPU does, and there are
/// enough queries to gain from it.
int64_t query_block_size(const CompileMode& mode, int64_t queries, int64_t keys, bool causal);

/// The part [start, stop) of a negative `axis` of `x`. It is all of `x` if that broadcasts along the axis, or is not
/// valid, as an absent mask is not.
TensorRef block_of(const TensorRef& x, int axis, int64_t start, int64_t stop);

}  // namespace lazuli
