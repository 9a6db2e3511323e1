// Copying and combining rectangles of floats, between tensors with any strides and dense scratch memory.
#pragma once

#include "lazuli/backends/cpu/simd/primitives.h"

namespace lazuli::cpu {

/// A rectangle of a tensor. The strides are in elements.
struct Block {
  float* data;
  int64_t row_stride;
  int64_t column_stride;
  int64_t rows;
  int64_t columns;

  bool contiguous() const { return column_stride == 1 && (rows == 1 || row_stride == columns); }
};

/// These two copy the block to rows of consecutive floats, and back.
void read_block(const Primitives& simd, const Block& block, float* to, int64_t to_row_stride);
void write_block(const Primitives& simd, Block block, Source from);

/// block = combine(block, from), where `combine` is kAdd or kMax. If the block has a row stride of 0, all rows of
/// `from` are combined into its one row.
void combine_block(const Primitives& simd, Opcode combine, Block block, Source from);

}  // namespace lazuli::cpu
