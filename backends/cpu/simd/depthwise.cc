// The micro-kernel of a depthwise convolution. Its rows are output positions, its depth is the kernel positions, and
// its columns are channels:
//
//     sums[row][v] += a[row, k, v] * b[k, v]
//
// Nothing of `a` is shared between columns, so it takes one strip of channels through all rows, whose windows overlap.
#include <algorithm>
#include <array>

#include "lazuli/backends/cpu/simd/primitives.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "lazuli/backends/cpu/simd/depthwise.cc"
#include <hwy/foreach_target.h>

#include "lazuli/backends/cpu/simd/micro_kernel-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lazuli::cpu::HWY_NAMESPACE {
namespace {

/// Computes kRows by kVectors vectors. If kIsRagged, the one vector lacks the block's missing columns.
template <int kRows, int kVectors, bool kIsRagged>
HWY_INLINE void convolve_tile(const GemmBlock<float>& block, int64_t first, int64_t column) {
  const int64_t count = kLanes - block.missing_columns;
  const auto read = [count](const float* from) HWY_ATTR { return kIsRagged ? load_first(from, count) : load(from); };

  std::array<const float*, kRows> starts;
  std::array<Vector, size_t{kRows} * kVectors> sums;
#pragma GCC unroll 8
  for (int row = 0; row < kRows; ++row) {
    starts[row] = static_cast<const float*>(block.a) + block.a_rows[first + row] + column;
    asm("" : "+r"(starts[row]));  // As in multiply_tile.
  }
#pragma GCC unroll 16
  for (int i = 0; i < kRows * kVectors; ++i) sums[i] = splat(0);

  constexpr int64_t kPanel = kPanelColumns<float>;
  const float* b = static_cast<const float*>(block.b) + column / kPanel * block.b_panel_stride + column % kPanel;
  for (int64_t k = 0; k < block.depth; ++k, b += block.b_depth_stride) {
    const int64_t depth = block.a_depths[k];
#pragma GCC unroll 2
    for (int v = 0; v < kVectors; ++v) {
      const Vector weights = load(b + v * kLanes);
#pragma GCC unroll 8
      for (int row = 0; row < kRows; ++row) {
        Vector& sum = sums[row * kVectors + v];
        sum = hn::MulAdd(read(starts[row] + depth + v * kLanes), weights, sum);
      }
    }
  }

  if (block.addend != nullptr) {
    const float* const addend = block.addend + first * block.addend_row_stride + column;
#pragma GCC unroll 16
    for (int i = 0; i < kRows * kVectors; ++i)
      sums[i] = hn::Add(sums[i], read(addend + i / kVectors * block.addend_row_stride + i % kVectors * kLanes));
  }

  std::array<float, kRows * kLanes> whole_vectors;
  float* const c = block.c + first * block.c_row_stride + column;
  float* const out = kIsRagged ? whole_vectors.data() : c;
  const int64_t out_row_stride = kIsRagged ? kLanes : block.c_row_stride;
#pragma GCC unroll 16
  for (int i = 0; i < kRows * kVectors; ++i)
    store(sums[i], out + i / kVectors * out_row_stride + i % kVectors * kLanes);
  if constexpr (kIsRagged) copy_short_rows(c, block.c_row_stride, out, kLanes, kRows, count);
}

template <int kVectors, bool kIsRagged>
void convolve_strip(const GemmBlock<float> block, int64_t column) {
  int64_t row = 0;
  for (; row + 6 <= block.rows; row += 6) convolve_tile<6, kVectors, kIsRagged>(block, row, column);
  for (; row + 2 <= block.rows; row += 2) convolve_tile<2, kVectors, kIsRagged>(block, row, column);
  if (row < block.rows) convolve_tile<1, kVectors, kIsRagged>(block, row, column);
}

void convolve(const GemmBlock<float>& block) {
  const int64_t whole_columns = block.columns - (block.missing_columns > 0 ? kLanes : 0);
  int64_t column = 0;
  for (; column + 2 * kLanes <= whole_columns; column += 2 * kLanes) convolve_strip<2, false>(block, column);
  if (column < whole_columns) convolve_strip<1, false>(block, column);
  if (whole_columns < block.columns) convolve_strip<1, true>(block, whole_columns);
}

}  // namespace

void add_depthwise(Primitives* table) {
  table->depthwise_gemm = table->f32_gemm;
  table->depthwise_gemm.multiply = convolve;
}

}  // namespace lazuli::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lazuli::cpu {
TableFiller depthwise_primitives(InstructionSet set) { return LZ_FILLER_FOR(set, add_depthwise); }
}  // namespace lazuli::cpu
#endif
