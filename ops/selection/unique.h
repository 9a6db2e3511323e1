#pragma once

#include "lazuli/graph/graph.h"

namespace lazuli {

struct Unique {
  /// The distinct parts. Their number is a new free dimension, as from size_from().
  TensorRef values;
  /// These three are lists of i32. For each of the values, where it first stands in x, and how often.
  TensorRef indices;
  TensorRef counts;
  /// For each part of x, which of the values it is.
  TensorRef inverse;
};

/// The distinct parts of x along `axis`, in ascending order or else in that of their first appearance. x may be of any
/// type, and all NaNs count as equal.
Unique unique(const Arg& x, int64_t axis = 0, bool sorted = true);

/// Unique::inverse alone, whose size does not depend on the data.
TensorRef unique_inverse(const Arg& x, int64_t axis = 0, bool sorted = true);

}  // namespace lazuli
