// Recognises functions that exporters have decomposed into several operators. Differentiating the parts one by one can
// give NaN where the function as a whole has a well-defined gradient, so the translations treat these cases specially.
#pragma once

#include "lazuli/graph/graph.h"

namespace lazuli::onnx_import {

/// Whether x is a sum or a mean of squares or other powers. A root of it is then a norm or a standard deviation, whose
/// gradient at 0 should be 0, and not the 0 * inf that the chain rule gives.
bool is_sum_of_powers(const TensorRef& x);

/// Takes the argument of a tanh. If it is that of GELU's approximation, c * (x + k * x³), this rebuilds it with x
/// clamped to the range beyond which the tanh is flat anyway. Without that, the gradient for a huge x would be 0 * x² =
/// 0 * inf. Any other argument is returned as it is.
TensorRef clamp_gelu_argument(const TensorRef& argument);

}  // namespace lazuli::onnx_import
