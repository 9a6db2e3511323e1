#include "lazuli/backends/cpu/runtime/blocks.h"

#include <cmath>

namespace lazuli::cpu {
namespace {

/// Calls `visit` with each element of the block, and the index of the same element in rows that are `other_row_stride`
/// apart.
template <typename Visit>
void for_each_element(const Block& block, int64_t other_row_stride, Visit visit) {
  for (int64_t row = 0; row < block.rows; ++row) {
    float* const start = block.data + row * block.row_stride;
    for (int64_t i = 0; i < block.columns; ++i) visit(start[i * block.column_stride], row * other_row_stride + i);
  }
}

/// If neither side has gaps between its rows, makes the block one long row.
void join_rows(Block& block, Source other) {
  if (!block.contiguous() || other.row_stride != block.columns) return;
  block.columns *= block.rows;
  block.rows = 1;
}

}  // namespace

void read_block(const Primitives& simd, const Block& block, float* to, int64_t to_row_stride) {
  if (block.column_stride == 1) {
    simd.copy_rows(to, to_row_stride, {block.data, block.row_stride}, block.rows, block.columns);
  } else if (block.row_stride == 1) {
    simd.transpose(to, to_row_stride, {block.data, block.column_stride}, block.rows, block.columns);
  } else {
    for_each_element(block, to_row_stride, [&](float element, int64_t i) { to[i] = element; });
  }
}

void write_block(const Primitives& simd, Block block, Source from) {
  join_rows(block, from);
  if (block.column_stride == 1) {
    simd.copy_rows(block.data, block.row_stride, from, block.rows, block.columns);
  } else if (block.row_stride == 1) {
    simd.transpose(block.data, block.column_stride, from, block.columns, block.rows);
  } else {
    for_each_element(block, from.row_stride, [&](float& element, int64_t i) { element = from.data[i]; });
  }
}

void combine_block(const Primitives& simd, Opcode combine, Block block, Source from) {
  join_rows(block, from);
  if (block.column_stride == 1 && block.columns >= simd.lanes) {
    const ElementwiseLoop loop = combine == Opcode::kAdd ? simd.add : simd.maximum;
    const Source own = {block.data, block.row_stride};
    loop({.out = block.data,
          .out_row_stride = block.row_stride,
          .rows = block.rows,
          .columns = block.columns,
          .sources = {own, from, own, own},  // The loop reads the first two.
          .prefetched = {own.data, own.data}});
  } else if (combine == Opcode::kAdd) {
    for_each_element(block, from.row_stride, [&](float& element, int64_t i) { element += from.data[i]; });
  } else {
    for_each_element(block, from.row_stride, [&](float& element, int64_t i) {
      if (from.data[i] > element || std::isnan(from.data[i])) element = from.data[i];
    });
  }
}

}  // namespace lazuli::cpu
