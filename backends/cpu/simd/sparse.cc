// Sums of chosen rows, held in registers, and dot products.
#include <algorithm>
#include <array>

#include "lazuli/backends/cpu/simd/primitives.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "lazuli/backends/cpu/simd/sparse.cc"
#include <hwy/foreach_target.h>

#include "lazuli/backends/cpu/simd/vector_math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lazuli::cpu::HWY_NAMESPACE {
namespace {

/// A longer sum is taken in parts, which keeps its rounding error small.
constexpr int64_t kLongestSum = 256;
constexpr int kWidestBlock = HWY_TARGET == HWY_AVX3 ? 16 : 8;

/// Sums the columns from `column` on, kVectors vectors of `tag` at a time, and hands the rest to a narrower block.
template <bool kWeighted, int kVectors, typename Tag>
HWY_INLINE void sum_columns(const RowSum& sum, int64_t column, Tag tag) {
  constexpr int64_t kStep = hn::MaxLanes(Tag());
  for (; column + kVectors * kStep <= sum.width; column += kVectors * kStep) {
    std::array<hn::Vec<Tag>, kVectors> totals;
#pragma GCC unroll 16
    for (int v = 0; v < kVectors; ++v) totals[v] = hn::Zero(tag);
    for (int64_t i = 0; i < sum.count; ++i) {
      const float* const row = sum.table + sum.offsets[i] + column;
#pragma GCC unroll 16
      for (int v = 0; v < kVectors; ++v) {
        const auto term = hn::LoadU(tag, row + v * kStep);
        totals[v] = kWeighted ? hn::MulAdd(hn::Set(tag, sum.weights[i]), term, totals[v]) : hn::Add(term, totals[v]);
      }
    }
#pragma GCC unroll 16
    for (int v = 0; v < kVectors; ++v) {
      float* const at = sum.out + column + v * kStep;
      hn::StoreU(sum.accumulate ? hn::Add(hn::LoadU(tag, at), totals[v]) : totals[v], tag, at);
    }
  }
  if (column == sum.width) return;
  if constexpr (kVectors > 1) {
    sum_columns<kWeighted, kVectors / 2>(sum, column, tag);
  } else if constexpr (kStep > 1) {
    sum_columns<kWeighted, 1>(sum, column, hn::Half<Tag>());
  }
}

void sum_rows(const RowSum& whole) {
  RowSum part = whole;
  int64_t left = whole.count;
  do {
    part.count = std::min(left, kLongestSum);
    if (part.weights == nullptr) {
      sum_columns<false, kWidestBlock>(part, 0, kFloats);
    } else {
      sum_columns<true, kWidestBlock>(part, 0, kFloats);
      part.weights += part.count;
    }
    part.offsets += part.count;
    part.accumulate = true;
    left -= part.count;
  } while (left > 0);
}

float dot(const float* a, const float* b, int64_t count) {
  Vector sum = splat(0);
  int64_t i = 0;
  for (; i + kLanes <= count; i += kLanes) sum = hn::MulAdd(load(a + i), load(b + i), sum);
  float total = sum_of_lanes(sum);
  for (; i < count; ++i) total += a[i] * b[i];
  return total;
}

}  // namespace

void add_sparse(Primitives* table) {
  table->sum_rows = sum_rows;
  table->dot = dot;
}

}  // namespace lazuli::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lazuli::cpu {
HWY_EXPORT(add_sparse);
void add_sparse_primitives(Primitives& table) { HWY_DYNAMIC_DISPATCH(add_sparse)(&table); }
}  // namespace lazuli::cpu
#endif
