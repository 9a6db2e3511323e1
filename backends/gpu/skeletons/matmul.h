// Matmuls and convolutions in tiles, with any strides and an epilogue. A convolution is an implicit GEMM: the slices of
// its windows go straight from the image to the group's memory.
#pragma once

#include "lazuli/backends/gpu/codegen/kernel_text.h"

namespace lazuli::gpu {

/// Whether a matmul has enough rows, columns and depth for tiles. If not, it is a reduction.
bool suits_tiles(const LoopNest& matmul);

/// Whether `reduction` only sums the columns of the matmul's right factor, as the gradient of a bias does beside that
/// of its weights. The matmul can then do that on its way.
bool can_sum_columns(const LoopNest& matmul, const LoopNest& reduction);

/// `column_sum` is such a reduction, or null.
Routine matmul_routine(const KernelText& text, const LoopNest* column_sum = nullptr);

}  // namespace lazuli::gpu
