// Selecting by a condition. How many elements that gives is a new free dimension, as from size_from().
#pragma once

#include "lazuli/graph/graph.h"

namespace lazuli {

/// The i32 coordinates of the elements that are not 0, as [count, rank], in row-major order. x may be of any type.
TensorRef nonzero(const Arg& x);

/// The same with `count` rows, whatever the data is: the first of them, followed by rows of -1.
TensorRef nonzero(const Arg& x, Dim count);

/// The parts of x along `axis` for which the list `condition` is not 0.
TensorRef compress(const Arg& x, const Arg& condition, int64_t axis);

}  // namespace lazuli
