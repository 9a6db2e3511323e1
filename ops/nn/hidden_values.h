// A query gives the values that it does not see a weight of 0, which would not silence a NaN or an infinity. So the
// product is taken of the finite values alone, and the others are added for the queries that see them.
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
