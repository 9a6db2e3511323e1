// Comparisons, and choosing by them. Inputs broadcast.
#pragma once

#include "lazuli/graph/graph.h"

namespace lazuli {

/// Each takes two tensors of one type, whichever it is, or one and a number, and gives an i32 tensor of 1 and 0.
/// Only not_equal is true of a NaN.
TensorRef equal(const Arg& a, const Arg& b);
TensorRef not_equal(const Arg& a, const Arg& b);
TensorRef less(const Arg& a, const Arg& b);
TensorRef less_equal(const Arg& a, const Arg& b);
TensorRef greater(const Arg& a, const Arg& b);
TensorRef greater_equal(const Arg& a, const Arg& b);

inline TensorRef operator<(const Arg& a, const Arg& b) { return less(a, b); }
inline TensorRef operator<=(const Arg& a, const Arg& b) { return less_equal(a, b); }
inline TensorRef operator>(const Arg& a, const Arg& b) { return greater(a, b); }
inline TensorRef operator>=(const Arg& a, const Arg& b) { return greater_equal(a, b); }

/// `then` where `condition`, of any type, is not 0; elsewhere `otherwise`. What is not chosen gets a gradient of 0.
TensorRef where(const Arg& condition, const Arg& then, const Arg& otherwise);

}  // namespace lazuli
