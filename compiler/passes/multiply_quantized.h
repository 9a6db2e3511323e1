// Reads quantised tensors as they are stored, where the back end can, instead of making floats of them first:
//
//   matmul(x, transpose(dequantize_blocks(q, scales)))   =>   BlockScaledMatmul x, q, scales
//   embedding(i, dequantize_blocks(q, scales))           =>   dequantize_blocks(embedding(i, q), embedding(i, scales))
//   matmul(dequantize(a, s, za), dequantize(b, t, zb))   =>   integer_matmul(a, b, za, zb) * (s * t)
//
// and the last for a convolution too. It leaves a computation with gradients alone, since integers pass none on.
#pragma once

#include "lazuli/compiler/rewrite/computation.h"

namespace lazuli {

absl::StatusOr<Computation> multiply_quantized(const Computation& source, const CompileMode& mode);

}  // namespace lazuli
