// Moving rectangles of elements between tensors and contiguous scratch memory.
#pragma once

#include "lazuli/backends/cpu/simd/primitives.h"

namespace lazuli::cpu {

/// A rectangle of a tensor.
struct Block {
  float* data;
  int64_t row_stride;
  int64_t column_stride;
  int64_t rows;
  int64_t columns;

  bool contiguous() const { return column_stride == 1 && (rows == 1 || row_stride == columns); }
};

void read_block(const Primitives& simd, const Block& block, float* to);
void write_block(const Primitives& simd, const Block& block, const float* from);
/// Adds `from` to the block, or with kMax takes the maximum. Its rows may all be one row.
void combine_block(const Primitives& simd, Opcode combine, const Block& block, const float* from);

}  // namespace lazuli::cpu
