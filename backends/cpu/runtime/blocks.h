// Moving rectangles of elements between tensors and scratch memory.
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

void read_block(const Primitives& simd, const Block& block, float* to, int64_t to_row_stride);
void write_block(const Primitives& simd, Block block, Source from);
/// Adds `from` to the block, or with kMax takes the maximum. Its rows may all be one row.
void combine_block(const Primitives& simd, Opcode combine, Block block, Source from);

}  // namespace lazuli::cpu
