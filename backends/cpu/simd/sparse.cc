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

/// In vectors.
constexpr int kWidestBlock = 8;

using Store = RowSums::Store;

/// The caches that __builtin_prefetch can fetch into.
constexpr int kToFirstLevel = 3;
constexpr int kToSecondLevel = 2;

template <int64_t kColumns, int kLevel = kToFirstLevel>
HWY_INLINE void prefetch_row(const float* row) {
#pragma GCC unroll 8
  for (int64_t i = 0; i < kColumns; i += kMaxLanes) __builtin_prefetch(row + i, 0, kLevel);
}

/// The sums of kVectors vectors of columns, in registers.
template <int kVectors, typename Tag>
class Totals {
 public:
  static constexpr int64_t kStep = hn::MaxLanes(Tag());

  HWY_INLINE Totals() {
#pragma GCC unroll 16
    for (int v = 0; v < kVectors; ++v) totals_[v] = hn::Zero(Tag());
  }

  HWY_INLINE void add(const float* row) {
    asm("" : "+r"(row));  // Keeps the row's start in a register, where the compiler would use one for each offset.
#pragma GCC unroll 16
    for (int v = 0; v < kVectors; ++v) totals_[v] = hn::Add(hn::LoadU(Tag(), row + v * kStep), totals_[v]);
  }

  HWY_INLINE void add(const float* row, float weight) {
    asm("" : "+r"(row));
#pragma GCC unroll 16
    for (int v = 0; v < kVectors; ++v) {
      totals_[v] = hn::MulAdd(hn::Set(Tag(), weight), hn::LoadU(Tag(), row + v * kStep), totals_[v]);
    }
  }

  template <bool kStreams = false>
  HWY_INLINE void write(float* out) const {
#pragma GCC unroll 16
    for (int v = 0; v < kVectors; ++v) {
      if constexpr (kStreams) hn::Stream(totals_[v], Tag(), out + v * kStep);
      if constexpr (!kStreams) hn::StoreU(totals_[v], Tag(), out + v * kStep);
    }
  }

 private:
  std::array<hn::Vec<Tag>, kVectors> totals_;
};

constexpr int64_t kListsAhead = 4;

/// Sums the lists over one panel, until one is too long for a single sum, and returns how many it has done. This
/// is where a sparse net spends its time, and its lists are short, so all choices are made outside the loops.
template <bool kWeighted, bool kPrefetches, Store kStore>
HWY_NOINLINE int64_t sum_panel(const RowSums& sums) {
  constexpr int64_t kEntriesAhead = 12;
  const auto [count, targets, ends, sources, weights] = sums.lists;
  const float* const in = sums.in.data;
  float* const out = sums.out;
  const int64_t out_row_stride = sums.out_row_stride;

  const int64_t in_row_stride = sums.in.row_stride;
  const float* const bias = sums.bias;
  const UpcomingRows upcoming = sums.upcoming;

  int64_t entry = 0;
  for (int64_t list = 0; list < count; ++list) {
    const int64_t end = ends[list];
    if (end - entry > kMaxTermsOfSum) return list;
    if (kStore != Store::kStream && list + kListsAhead < count) {
      prefetch_row<kPanelColumns>(out + targets[list + kListsAhead] * out_row_stride);
    }
    if (kStore == Store::kAdd && list < upcoming.count) {
      prefetch_row<kPanelColumns, kToSecondLevel>(upcoming.matrix.data +
                                                  upcoming.rows[list] * upcoming.matrix.row_stride);
    }

    Totals<kPanelColumns / kLanes, Floats> totals;
    for (; entry < end; ++entry) {
      if constexpr (kPrefetches) prefetch_row<kPanelColumns>(in + sources[entry + kEntriesAhead] * in_row_stride);
      const float* const row = in + sources[entry] * in_row_stride;
      kWeighted ? totals.add(row, weights[entry]) : totals.add(row);
    }

    float* const target = out + targets[list] * out_row_stride;
    if constexpr (kStore == Store::kAdd) totals.add(target);
    if (bias != nullptr) totals.add(bias);
    totals.template write<kStore == Store::kStream>(target);
  }
  return count;
}

template <Store kStore>
int64_t sum_panel(const RowSums& sums) {
  if (sums.lists.weights != nullptr) return sum_panel<true, false, kStore>(sums);
  return sums.prefetches_sources ? sum_panel<false, true, kStore>(sums) : sum_panel<false, false, kStore>(sums);
}

int64_t sum_panel(const RowSums& sums) {
  if (sums.store == Store::kAdd) return sum_panel<Store::kAdd>(sums);
  return sums.store == Store::kStream ? sum_panel<Store::kStream>(sums) : sum_panel<Store::kOverwrite>(sums);
}

/// Sums the lists from `first_list` on, in as many blocks of kVectors as fit from column `first` on. Returns the column
/// after them.
template <bool kWeighted, int kVectors, typename Tag>
HWY_NOINLINE int64_t sum_blocks(const RowSums& shared_sums, int64_t first_list, int64_t first) {
  constexpr int64_t kColumns = kVectors * hn::MaxLanes(Tag());
  const RowSums sums = shared_sums;  // Unlike the original, a copy cannot be changed by the stores below.
  const RowLists& lists = sums.lists;
  const int64_t last = sums.width - (sums.width - first) % kColumns;

  int64_t start = lists.start_of(first_list);
  for (int64_t list = first_list; list < lists.count; ++list) {
    // The targets are scattered, so the start of a later one is prefetched.
    if (list + kListsAhead < lists.count) {
      prefetch_row<kColumns>(sums.out + lists.targets[list + kListsAhead] * sums.out_row_stride + first);
    }

    // An empty list takes one round too, which writes zeros.
    float* const out = sums.out + lists.targets[list] * sums.out_row_stride;
    bool accumulates = sums.store == Store::kAdd;
    do {
      const int64_t stop = std::min<int64_t>(lists.ends[list], start + kMaxTermsOfSum);
      for (int64_t column = first; column < last; column += kColumns) {
        Totals<kVectors, Tag> totals;
        for (int64_t entry = start; entry < stop; ++entry) {
          const float* const row = sums.in.data + lists.sources[entry] * sums.in.row_stride + column;
          kWeighted ? totals.add(row, lists.weights[entry]) : totals.add(row);
        }
        if (accumulates) totals.add(out + column);
        if (sums.bias != nullptr && stop == lists.ends[list]) totals.add(sums.bias + column);
        totals.write(out + column);
      }
      accumulates = true;
      start = stop;
    } while (start < lists.ends[list]);
  }
  return last;
}

template <int kVectors, typename Tag>
void sum_rows_from(const RowSums& sums, int64_t first_list, int64_t column) {
  constexpr int64_t kStep = hn::MaxLanes(Tag());
  if (column + kVectors * kStep <= sums.width) {
    column = sums.lists.weights != nullptr ? sum_blocks<true, kVectors, Tag>(sums, first_list, column)
                                           : sum_blocks<false, kVectors, Tag>(sums, first_list, column);
  }

  if (column == sums.width) return;
  if constexpr (kVectors > 1) {
    sum_rows_from<kVectors / 2, Tag>(sums, first_list, column);
  } else if constexpr (kStep > 1) {
    sum_rows_from<1, hn::Half<Tag>>(sums, first_list, column);
  }
}

void sum_rows(const RowSums& sums) {
  if (sums.lists.count == 0) return;
  const int64_t done = sums.width == kPanelColumns ? sum_panel(sums) : 0;
  if (done < sums.lists.count) sum_rows_from<kWidestBlock, Floats>(sums, done, 0);
}

int64_t keep_present(const SparseRow& shared_row, int32_t* indices, float* values) {
  const SparseRow row = shared_row;
  const auto highest = hn::Set(kInts, static_cast<int32_t>(row.limit - 1));
  int64_t count = 0;
  int64_t slot = 0;
  for (; slot + kLanes <= row.slots; slot += kLanes) {
    const auto some = hn::LoadU(kInts, reinterpret_cast<const int32_t*>(row.indices) + slot);
    const auto present = hn::AndNot(hn::Gt(some, highest), hn::Gt(some, hn::Set(kInts, -1)));
    hn::StoreU(hn::Compress(some, present), kInts, indices + count);
    if (row.values != nullptr) {
      store(hn::BitCast(kFloats, hn::Compress(hn::BitCast(kInts, load(row.values + slot)), present)), values + count);
    }
    count += static_cast<int64_t>(hn::CountTrue(kInts, present));
  }

  // A branch on presence would be hard to predict. So every slot is written, and the next overwrites an absent one.
  for (; slot < row.slots; ++slot) {
    indices[count] = static_cast<int32_t>(row.indices[slot]);
    if (row.values != nullptr) values[count] = row.values[slot];
    count += row.indices[slot] < row.limit ? 1 : 0;
  }
  return count;
}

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
  table->keep_present = keep_present;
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
