#pragma once

#include "lazuli/graph/graph.h"

namespace lazuli {

/// The row of `table` [n, m] for each index, which appends an axis of m. An index of -1 gives zeros.
TensorRef embedding(const Arg& indices, const Arg& table);

}  // namespace lazuli
