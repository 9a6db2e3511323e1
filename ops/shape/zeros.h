#pragma once

#include "lazuli/graph/graph.h"

namespace lazuli {

/// A tensor of zeros, whose sizes may be free.
TensorRef zeros(const Graph& graph, const Shape& shape, DType dtype = DType::kF32, Caller caller = Caller::current());

}  // namespace lazuli
