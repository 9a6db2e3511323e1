// A matmul whose weights are i8 with a scale for each block. They are read as they are stored, a row of them for each
// column of the result, and become floats only in registers:
//
//     sums[row][column] += a[row, k ... k + lanes] * (weights[column, k ... k + lanes] * scale)
//
// The lanes of each sum are added up at the end. A single row scales the sum of each block instead, which saves a
// quarter of the instructions.
#include <algorithm>
#include <array>
#include <cstring>

#include "lazuli/backends/cpu/simd/primitives.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "lazuli/backends/cpu/simd/block_scaled_matmul.cc"
#include <hwy/foreach_target.h>

#include "lazuli/backends/cpu/simd/narrow-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lazuli::cpu::HWY_NAMESPACE {
namespace {

/// The sums, weights and scales of a tile have to fit the registers.
constexpr bool kHasManyRegisters = HWY_TARGET == HWY_AVX3 || HWY_ARCH_ARM_A64;
constexpr int kTileRows = kHasManyRegisters ? 5 : 4;

/// With one row the time goes into reading the weights, and the processor's own prefetching stops at each page.
constexpr int64_t kBytesAhead = 6144;
constexpr int64_t kLineBytes = 64;

template <int kRows, int kColumns>
HWY_INLINE void multiply_tile(const BlockScaledProduct& product, int64_t first_row, int64_t first_column) {
  const int64_t depth = product.blocks * kScaledBlock;
  const float* const a = product.a + first_row * depth;
  const int8_t* const weights = product.weights + first_column * depth;
  const float* const scales = product.scales + first_column * product.blocks;

  std::array<Vector, size_t{kRows} * kColumns> sums;
#pragma GCC unroll 32
  for (Vector& sum : sums) sum = splat(0);

  for (int64_t block = 0; block < product.blocks; ++block) {
    const int8_t* const upcoming = weights + block * kScaledBlock * kColumns + kBytesAhead;
#pragma GCC unroll 4
    for (int64_t line = 0; line < kScaledBlock * kColumns; line += kLineBytes) __builtin_prefetch(upcoming + line);
    __builtin_prefetch(scales + block * kColumns + kBytesAhead / kScaledBlock);

    const auto scale_of = [&](int column)
                              HWY_ATTR { return splat(load_unaligned(scales + column * product.blocks + block)); };
    const auto steps_at = [&](int column, int64_t k) HWY_ATTR {
      return hn::ConvertTo(kFloats, hn::BitCast(kInts, load_widened(weights + column * depth + k)));
    };
    const int64_t first = block * kScaledBlock;
    if constexpr (kRows == 1) {
#pragma GCC unroll 4
      for (int column = 0; column < kColumns; ++column) {
        Vector sum = hn::Mul(load(a + first), steps_at(column, first));
#pragma GCC unroll 4
        for (int64_t k = kLanes; k < kScaledBlock; k += kLanes)
          sum = hn::MulAdd(load(a + first + k), steps_at(column, first + k), sum);
        sums[column] = hn::MulAdd(sum, scale_of(column), sums[column]);
      }
      continue;
    }

#pragma GCC unroll 4
    for (int64_t k = 0; k < kScaledBlock; k += kLanes) {
      std::array<Vector, kColumns> widened;
#pragma GCC unroll 4
      for (int column = 0; column < kColumns; ++column)
        widened[column] = hn::Mul(steps_at(column, first + k), scale_of(column));
#pragma GCC unroll 8
      for (int row = 0; row < kRows; ++row) {
        const Vector factor = load(a + row * depth + first + k);
#pragma GCC unroll 4
        for (int column = 0; column < kColumns; ++column)
          sums[row * kColumns + column] = hn::MulAdd(factor, widened[column], sums[row * kColumns + column]);
      }
    }
  }

#pragma GCC unroll 32
  for (int i = 0; i < kRows * kColumns; ++i) {
    float& out = product.out[(first_row + i / kColumns) * product.out_row_stride + first_column + i % kColumns];
    out = sum_of_lanes(sums[i]) + (product.accumulate ? out : 0);
  }
}

/// Takes kRows rows at a time while there are as many, and hands the rest to the next smaller size.
template <int kRows>
void multiply_rows(const BlockScaledProduct& product, int64_t row) {
  constexpr int kColumns = kHasManyRegisters || kRows == 1 ? 4 : 2;
  for (; row + kRows <= product.rows; row += kRows) {
    int64_t column = 0;
    for (; column + kColumns <= product.columns; column += kColumns)
      multiply_tile<kRows, kColumns>(product, row, column);
    for (; column < product.columns; ++column) multiply_tile<kRows, 1>(product, row, column);
  }
  if constexpr (kRows > 1) multiply_rows<kRows / 2>(product, row);
}

void multiply_block_scaled(const BlockScaledProduct& product) { multiply_rows<kTileRows>(product, 0); }

}  // namespace

void add_block_scaled_matmul(Primitives* table) { table->multiply_block_scaled = multiply_block_scaled; }

}  // namespace lazuli::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lazuli::cpu {
TableFiller block_scaled_matmul_primitives(InstructionSet set) { return LZ_FILLER_FOR(set, add_block_scaled_matmul); }
}  // namespace lazuli::cpu
#endif
