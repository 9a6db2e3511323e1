#include "lazuli/backends/cpu/blocks.h"

#include <cmath>

namespace lazuli::cpu {
namespace {

/// Calls visit(element of the block, index in the contiguous copy).
template <typename Visit>
void for_each_element(const Block& block, Visit visit) {
  for (int64_t row = 0; row < block.rows; ++row) {
    float* const start = block.data + row * block.row_stride;
    for (int64_t i = 0; i < block.columns; ++i) visit(start[i * block.column_stride], row * block.columns + i);
  }
}

}  // namespace

void read_block(const Primitives& simd, const Block& block, float* to) {
  if (block.column_stride == 1) {
    simd.copy_rows(to, block.columns, block.data, block.row_stride, block.rows, block.columns);
  } else {
    for_each_element(block, [&](float element, int64_t i) { to[i] = element; });
  }
}

void write_block(const Primitives& simd, const Block& block, const float* from) {
  if (block.column_stride == 1) {
    simd.copy_rows(block.data, block.row_stride, from, block.columns, block.rows, block.columns);
  } else {
    for_each_element(block, [&](float& element, int64_t i) { element = from[i]; });
  }
}

void combine_block(const Primitives& simd, Opcode combine, const Block& block, const float* from) {
  if (block.column_stride == 1 && block.columns >= simd.lanes) {
    const ElementwiseLoop loop = simd.elementwise(combine, DType::kF32);
    for (int64_t row = 0; row < block.rows; ++row) {
      float* const to = block.data + row * block.row_stride;
      const std::array<Source, 2> sources = {{{to}, {from + row * block.columns}}};
      loop(to, block.columns, sources.data());
    }
  } else if (combine == Opcode::kAdd) {
    for_each_element(block, [&](float& element, int64_t i) { element += from[i]; });
  } else {
    for_each_element(block, [&](float& element, int64_t i) {
      if (from[i] > element || std::isnan(from[i])) element = from[i];
    });
  }
}

}  // namespace lazuli::cpu
