// The loops that read and write narrow types: conversions of whole rows, and SpMM with a table of 16 bits.
#include <algorithm>
#include <array>

#include "lazuli/backends/cpu/simd/primitives.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "lazuli/backends/cpu/simd/narrow.cc"
#include <hwy/foreach_target.h>

#include "lazuli/backends/cpu/simd/narrow-inl.h"

HWY_BEFORE_NAMESPACE();
namespace lazuli::cpu::HWY_NAMESPACE {
namespace {

// What does not fill a vector, or is strided, passes through an array of one vector's elements.

template <typename T>
void widen_row(float* out, const void* row, int64_t stride, int64_t count) {
  const T* const in = static_cast<const T*>(row);
  int64_t i = 0;
  for (; stride == 1 && i + kLanes <= count; i += kLanes) store(load_widened(in + i), out + i);
  for (; i < count; i += kLanes) {
    const int64_t some = std::min(kLanes, count - i);
    std::array<T, kLanes> elements{};
    std::array<float, kLanes> lanes;
    for (int64_t lane = 0; lane < some; ++lane) elements[lane] = in[(i + lane) * stride];
    store(load_widened(elements.data()), lanes.data());
    std::copy_n(lanes.begin(), some, out + i);
  }
}

template <typename T>
void narrow_row(void* row, int64_t stride, const float* in, int64_t count) {
  T* const out = static_cast<T*>(row);
  int64_t i = 0;
  for (; stride == 1 && i + kLanes <= count; i += kLanes) store_narrowed(load(in + i), out + i);
  for (; i < count; i += kLanes) {
    const int64_t some = std::min(kLanes, count - i);
    std::array<float, kLanes> lanes{};
    std::array<T, kLanes> elements;
    std::copy_n(in + i, some, lanes.begin());
    store_narrowed(load(lanes.data()), elements.data());
    for (int64_t lane = 0; lane < some; ++lane) out[(i + lane) * stride] = elements[lane];
  }
}

/// The entries [begin, end) of a list, which are few enough for one sum.
struct Terms {
  int64_t begin;
  int64_t end;
};

/// Adds the terms to `out`, in as many blocks of kVectors as fit from `column` on. Returns the column after them.
template <int kVectors, typename T>
HWY_INLINE int64_t add_narrow_blocks(const RowSums& sums, const T* table, Terms terms, float* out, int64_t column) {
  for (; column + kVectors * kLanes <= sums.width; column += kVectors * kLanes) {
    std::array<Vector, kVectors> totals;
    totals.fill(splat(0));
    for (int64_t entry = terms.begin; entry < terms.end; ++entry) {
      const T* const row = table + sums.lists.sources[entry] * sums.in.row_stride + column;
      const Vector weight = splat(sums.lists.weights != nullptr ? sums.lists.weights[entry] : 1);
#pragma GCC unroll 8
      for (int v = 0; v < kVectors; ++v) totals[v] = hn::MulAdd(weight, load_widened(row + v * kLanes), totals[v]);
    }
#pragma GCC unroll 8
    for (int v = 0; v < kVectors; ++v)
      store(hn::Add(totals[v], load(out + column + v * kLanes)), out + column + v * kLanes);
  }
  return column;
}

template <typename T>
void sum_narrow_rows(const RowSums& sums, const void* rows) {
  const T* const table = static_cast<const T*>(rows);
  const RowLists& lists = sums.lists;
  for (int64_t list = 0; list < lists.count; ++list) {
    float* const out = sums.out + lists.targets[list] * sums.out_row_stride;
    if (sums.store != RowSums::Store::kAdd) std::fill_n(out, sums.width, 0);

    for (int64_t begin = lists.start_of(list); begin < lists.ends[list]; begin += kMaxTermsOfSum) {
      const Terms terms = {begin, std::min<int64_t>(lists.ends[list], begin + kMaxTermsOfSum)};
      int64_t column = add_narrow_blocks<8>(sums, table, terms, out, 0);
      column = add_narrow_blocks<1>(sums, table, terms, out, add_narrow_blocks<4>(sums, table, terms, out, column));
      for (; column < sums.width; ++column) {
        float total = 0;
        for (int64_t entry = terms.begin; entry < terms.end; ++entry) {
          const float element = load_unaligned(table + lists.sources[entry] * sums.in.row_stride + column);
          total += lists.weights != nullptr ? lists.weights[entry] * element : element;
        }
        out[column] += total;
      }
    }
    if (sums.bias != nullptr) std::transform(out, out + sums.width, sums.bias, out, std::plus());
  }
}

template <typename T>
void add_narrow_type(Primitives* table) {
  NarrowPrimitives& loops = table->narrow[static_cast<size_t>(kDTypeOf<T>)];
  loops = {widen_row<T>, narrow_row<T>};
  if constexpr (is_float(kDTypeOf<T>)) loops.sum_rows = sum_narrow_rows<T>;
}

}  // namespace

void add_narrow(Primitives* table) {
  add_narrow_type<Float16>(table);
  add_narrow_type<BFloat16>(table);
  add_narrow_type<int8_t>(table);
  add_narrow_type<uint8_t>(table);
  add_narrow_type<bool>(table);
}

}  // namespace lazuli::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace lazuli::cpu {
TableFiller narrow_primitives(InstructionSet set) { return LZ_FILLER_FOR(set, add_narrow); }
}  // namespace lazuli::cpu
#endif
