// A matmul in which each sample has the weights of its own bucket. Only the compiler adds it, for a device that has
// KernelKind::kGroupedMatmul.
#pragma once

#include "lazuli/graph/graph.h"

namespace lazuli {

/// select(matmul(x, weights), index, buckets), for x [batch, depth] and weights [depth, buckets * m] in f32.
TensorRef grouped_matmul(const TensorRef& x, const TensorRef& weights, const TensorRef& index, int64_t buckets);

}  // namespace lazuli
