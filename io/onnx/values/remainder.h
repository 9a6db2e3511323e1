// An exact remainder, built from the graph's operations, which have none.
#pragma once

#include "lazuli/io/onnx/values/value.h"

namespace lazuli::onnx_import {

/// C's fmod(a, b) as a tensor of f64. It is exact however large the quotient is. If `follows_divisor`, the result has
/// the sign of b instead of that of a.
TensorRef exact_remainder(const Value& a, const Value& b, bool follows_divisor);

}  // namespace lazuli::onnx_import
