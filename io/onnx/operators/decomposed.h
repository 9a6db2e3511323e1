// Functions that exporters write out in several operators, and whose parts have singular gradients although the whole
// has none.
#pragma once

#include "lazuli/graph/graph.h"

namespace lazuli::onnx_import {

/// Whether x is a sum or mean of squares or other powers, so that a root of it is a norm or a deviation.
bool is_sum_of_powers(const TensorRef& x);

/// The argument of a tanh. If it is GELU's c * (x + k * x³), it is built again from an x that is clamped to where the
/// tanh is flat anyway. Otherwise the gradient of a large x would be 0 times an infinite x².
TensorRef clamp_gelu_argument(const TensorRef& argument);

}  // namespace lazuli::onnx_import
