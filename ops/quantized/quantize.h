// Floats that are stored as integers: x = (q - zero_point) * scale.
#pragma once

#include "lazuli/graph/graph.h"

namespace lazuli {

/// x / scale + zero_point, rounded with ties to even, and limited to the type of `zero_point`, which is i8 or u8. NaN
/// gives the lowest value. The three broadcast.
TensorRef quantize(const Arg& x, const Arg& scale, const Arg& zero_point);

/// The floats, in the type of `scale`. `q` and `zero_point` are integers of one type, and the three broadcast. On the
/// CPU, a matmul or convolution of two such tensors of 8 bits runs in integers.
TensorRef dequantize(const Arg& q, const Arg& scale, const Arg& zero_point);

/// The same for i8 [..., n] with `scales` [..., blocks], each of which serves n / blocks adjacent elements. The CPU
/// reads such a matrix as it is stored: as the table of an embedding, and transposed as the right factor of a matmul.
TensorRef dequantize_blocks(const Arg& q, const Arg& scales);

}  // namespace lazuli
