// The inner loops of SpMM, SDDMM and depthwise convolutions. Each keeps a block of sums in registers while it goes
// through a list of rows. It starts with the widest block that fits, and a narrower instance of the same template takes
// what is left.
#include <algorithm>
#include <array>
#include <span>

#include "lazuli/backends/cpu/simd/primitives.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "lazuli/backends/cpu/simd/sparse.cc"
#include <hwy/foreach_target.h>

#include "lazuli/backends/cpu/simd/vector_math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lazuli::cpu::HWY_NAMESPACE {
namespace {

/// A longer sum is taken in parts, which keeps its rounding error small.
constexpr int64_t kMaxTermsOfSum = 256;
/// In vectors.
constexpr int kWidestBlock = 8;

/// One list of a RowSums, or a part of a long one.
struct RowSum {
  float* out;
  const float* in;
  int64_t in_row_stride;
  int64_t width;
  const int32_t* sources;
  const float* weights;
  int64_t count;
  bool accumulate;
};

/// Sums the columns from `column` on, kVectors vectors of `tag` at a time, and hands the rest to a narrower block.
template <bool kWeighted, int kVectors, typename Tag>
HWY_INLINE void sum_columns(const RowSum& sum, int64_t column, Tag tag) {
  constexpr int64_t kStep = hn::MaxLanes(Tag());
  for (; column + kVectors * kStep <= sum.width; column += kVectors * kStep) {
    std::array<hn::Vec<Tag>, kVectors> totals;
#pragma GCC unroll 16
    for (int v = 0; v < kVectors; ++v) totals[v] = hn::Zero(tag);
    for (int64_t i = 0; i < sum.count; ++i) {
      const float* const row = sum.in + sum.sources[i] * sum.in_row_stride + column;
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

template <bool kWeighted>
void sum_lists(const RowSums& shared_sums) {
  const RowSums sums = shared_sums;  // Unlike the original, a copy cannot be changed by the stores below.
  constexpr int64_t kListsAhead = 3;
  int64_t start = 0;
  for (int64_t list = 0; list < sums.lists; ++list) {
    // The targets may be scattered over a large table, so the start of a later one is prefetched.
    const int64_t later_list = std::min(list + kListsAhead, sums.lists - 1);
    const float* const later_target = sums.out + sums.targets[later_list] * sums.out_row_stride;
    for (int64_t i = 0; i < std::min(sums.width, kWidestBlock * kLanes); i += kMaxLanes) {
      __builtin_prefetch(later_target + i, 1);
    }

    RowSum part = {.out = sums.out + sums.targets[list] * sums.out_row_stride,
                   .in = sums.in.data,
                   .in_row_stride = sums.in.row_stride,
                   .width = sums.width,
                   .accumulate = sums.accumulate};
    // An empty list takes one round too, which writes zeros.
    do {
      part.sources = sums.sources + start;
      if (kWeighted) part.weights = sums.weights + start;
      part.count = std::min(sums.ends[list] - start, kMaxTermsOfSum);
      sum_columns<kWeighted, kWidestBlock>(part, 0, kFloats);
      part.accumulate = true;
      start += part.count;
    } while (start < sums.ends[list]);
  }
}

void sum_rows(const RowSums& sums) { sums.weights == nullptr ? sum_lists<false>(sums) : sum_lists<true>(sums); }

/// Takes blocks of kVectors while they fit, and hands the rest to the next smaller size.
template <int kVectors>
void sum_products_from(const ProductSum& sum, int64_t column) {
  const std::span terms(sum.terms, sum.count);
  for (; column + kVectors * kLanes <= sum.width; column += kVectors * kLanes) {
    std::array<Vector, kVectors> totals;
    totals.fill(splat(0));
    for (const auto [a, b] : terms) {
#pragma GCC unroll 4
      for (int v = 0; v < kVectors; ++v) {
        const int64_t at = column + v * kLanes;
        totals[v] = hn::MulAdd(load(sum.a + a + at), load(sum.b + b + at), totals[v]);
      }
    }
#pragma GCC unroll 4
    for (int v = 0; v < kVectors; ++v) {
      float* const out = sum.out + column + v * kLanes;
      store(sum.accumulate ? hn::Add(load(out), totals[v]) : totals[v], out);
    }
  }
  if constexpr (kVectors > 1) return sum_products_from<kVectors / 2>(sum, column);
  for (; column < sum.width; ++column) {
    float total = 0;
    for (const auto [a, b] : terms) total += sum.a[a + column] * sum.b[b + column];
    sum.out[column] = sum.accumulate ? sum.out[column] + total : total;
  }
}

void sum_products(const ProductSum& sum) { sum_products_from<4>(sum, 0); }

/// Takes kRows rows at a time, which share their loads of `dense`, and hands the rest to the next smaller size. Each
/// row has kSums partial sums, so that there are always eight to hide the latency of a multiply-add.
template <int kRows>
void dot_rows_from(const RowDots& dots, int64_t first) {
  constexpr int kSums = 8 / kRows;
  for (; first + kRows <= dots.count; first += kRows) {
    std::array<const float*, kRows> rows;
    for (int r = 0; r < kRows; ++r) rows[r] = dots.table + dots.offsets[first + r];
    std::array<Vector, size_t{kRows} * kSums> sums;
    const auto add = [&](int64_t at, int s) HWY_ATTR {
      const Vector dense = load(dots.dense + at);
#pragma GCC unroll 4
      for (int r = 0; r < kRows; ++r) sums[r * kSums + s] = hn::MulAdd(load(rows[r] + at), dense, sums[r * kSums + s]);
    };
#pragma GCC unroll 8
    for (int i = 0; i < kRows * kSums; ++i) sums[i] = splat(0);

    int64_t column = 0;
    for (; column + kSums * kLanes <= dots.width; column += kSums * kLanes) {
#pragma GCC unroll 8
      for (int s = 0; s < kSums; ++s) add(column + s * kLanes, s);
    }
    for (; column + kLanes <= dots.width; column += kLanes) add(column, 0);

#pragma GCC unroll 4
    for (int r = 0; r < kRows; ++r) {
#pragma GCC unroll 8
      for (int s = 1; s < kSums; ++s) sums[r * kSums] = hn::Add(sums[r * kSums], sums[r * kSums + s]);
      float total = sum_of_lanes(sums[r * kSums]);
      for (int64_t i = column; i < dots.width; ++i) total += rows[r][i] * dots.dense[i];
      dots.out[first + r] = total;
    }
  }
  if constexpr (kRows > 1) dot_rows_from<kRows / 2>(dots, first);
}

void dot_rows(const RowDots& dots) { dot_rows_from<4>(dots, 0); }

}  // namespace

void add_sparse(Primitives* table) {
  table->sum_rows = sum_rows;
  table->sum_products = sum_products;
  table->dot_rows = dot_rows;
}

}  // namespace lazuli::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lazuli::cpu {
TableFiller sparse_primitives(InstructionSet set) { return LZ_FILLER_FOR(set, add_sparse); }
}  // namespace lazuli::cpu
#endif
