#pragma once

#include "lazuli/graph/graph.h"

namespace lazuli {

/// An i32 tensor that holds 0, 1, 2 and so on, in row-major order. XLA calls it iota.
TensorRef positions(const Graph& graph, const Shape& shape);

}  // namespace lazuli
