// Keeping values that are not finite from the queries that cannot see them. A hidden value gets a weight of 0, but 0
// times NaN or infinity is NaN. So attention's second matmul takes only the finite values, and the others are added
// afterwards, for the queries that see them.
#pragma once

#include "lazuli/graph/graph.h"

namespace lazuli {

/// The values `v` [..., keys, width], with zeros for those that are not finite. The gradient passes unchanged.
TensorRef finite_values(const TensorRef& v);

/// matmul(weights, finite_v), with the gradients of matmul(weights, v), so that those hide nothing.
TensorRef weigh_finite_values(const TensorRef& weights, const TensorRef& finite_v, const TensorRef& v);

/// [..., queries, 1]: the last key that `mask` lets each query see and whose value is not all finite, or -inf.
TensorRef last_key_not_finite(const TensorRef& v, const TensorRef& mask);

/// `weighed` [..., queries, width], plus what finite_values has left out of `v` up to each query's key in `last_keys`.
TensorRef with_other_values(const TensorRef& weighed, const TensorRef& v, const TensorRef& last_keys);

}  // namespace lazuli
