// What gradient and rewrite rules are written with, beside the public operations.
#pragma once

#include <array>

#include "lazuli/graph/operation.h"
#include "lazuli/ops/custom.h"

namespace lazuli {

/// `x` repeated to fill `shape`.
TensorRef broadcast_to(const TensorRef& x, const Shape& shape);
/// The reverse: `x` summed over the axes along which a tensor of `shape` was broadcast to it.
TensorRef sum_to(const TensorRef& x, const Shape& shape);

/// `x` with zeros around it along `axis`, which gets `size` and has x from `start`.
TensorRef pad_axis(const TensorRef& x, int axis, int64_t start, int64_t size);

/// The gradient of input `which` of a matmul, from both its inputs and the product's gradient.
TensorRef matmul_backward(int which, const std::array<TensorRef, 3>& inputs);

/// The rule that add_builtin_formula gives a node.
GradientRule formula_gradient(const std::shared_ptr<const FormulaOperation>& operation);

}  // namespace lazuli
