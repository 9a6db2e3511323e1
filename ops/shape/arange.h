#pragma once

#include "lazuli/graph/graph.h"

namespace lazuli {

/// The i32 vector 0, 1, ..., count - 1, such as the positions along a free dimension.
TensorRef arange(const Graph& graph, Dim count, Caller caller = Caller::current());

}  // namespace lazuli
