// Keeps infinite and NaN values of attention from the queries that cannot see them.
//
// A masked key gets a weight of 0, but 0 times NaN or infinity is NaN, so in matmul(weights, v) one such value would
// reach every query. The decomposition of attention therefore takes three steps:
//
//   finite_v = finite_values(v)
//   weighed  = weigh_finite_values(weights, finite_v, v)
//   result   = with_other_values(weighed, v, last_keys)
//
// The matmul sees only finite values, and the last step adds the others back for the queries that see them.
#pragma once

#include "lazuli/graph/graph.h"

namespace lazuli {

/// The values `v` [..., keys, width], with zeros for those that are not finite. The gradient passes unchanged.
TensorRef finite_values(const TensorRef& v);

/// Computes matmul(weights, finite_v). Its gradients are those of matmul(weights, v), so a value that is not finite
/// still shows in them.
TensorRef weigh_finite_values(const TensorRef& weights, const TensorRef& finite_v, const TensorRef& v);

/// For each query, the index of the last key that `mask` lets it see and whose row of `v` is not all finite, or -inf if
/// there is none. The result is [..., queries, 1].
TensorRef last_key_not_finite(const TensorRef& v, const TensorRef& mask);

/// Adds to `weighed` [..., queries, width] the infinities and NaNs that finite_values has removed from `v`. Each query
/// gets those of the keys up to its entry of `last_keys` [..., queries, 1].
TensorRef with_other_values(const TensorRef& weighed, const TensorRef& v, const TensorRef& last_keys);

}  // namespace lazuli
