#pragma once

#include <array>

#include "lazuli/graph/graph.h"

namespace lazuli {

/// The gradient of input `which` of a matmul. `inputs` are the matmul's two inputs and the gradient of its result.
TensorRef matmul_backward(int which, const std::array<TensorRef, 3>& inputs);

}  // namespace lazuli
