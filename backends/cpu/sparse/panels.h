// Summing lists of a dense matrix's rows, one panel of kPanelColumns after another.
//
// A panel that is copied into compact memory stays in the cache while all lists read it. In place it would not, because
// rows that are a power of two apart evict each other.
#pragma once

#include <algorithm>

#include "lazuli/backends/cpu/simd/primitives.h"

namespace lazuli::cpu {

/// How often a row must be read, on average, to repay its copy.
inline constexpr int64_t kMinRowReuse = 4;

/// Whether a matrix gains by panels. One that is narrow or small is compact as it is.
inline bool gains_by_panels(int64_t rows, int64_t row_stride) {
  constexpr int64_t kCachedFloats = 8 << 10;
  return row_stride > kPanelColumns && rows * row_stride > kCachedFloats;
}

/// Whether `lists` read the rows of a matrix often enough to repay copying its panels.
inline bool repays_panels(const RowLists& lists, int64_t rows, int64_t row_stride) {
  return gains_by_panels(rows, row_stride) && rows * kMinRowReuse <= lists.entries();
}

/// `sums` narrowed to the panel that starts at `column`, apart from the matrix that it reads.
inline RowSums narrow_to_panel(RowSums sums, int64_t column) {
  sums.out += column;
  if (sums.bias != nullptr) sums.bias += column;
  sums.width = std::min(kPanelColumns, sums.width - column);
  return sums;
}

/// Does `sums`, whose matrix has `in_rows` rows, through a `copy` of each panel.
inline void sum_through_panels(const Primitives& simd, const RowSums& sums, int64_t in_rows, float* copy) {
  for (int64_t column = 0; column < sums.width; column += kPanelColumns) {
    RowSums part = narrow_to_panel(sums, column);
    simd.copy_rows(copy, kPanelColumns, {sums.in.data + column, sums.in.row_stride}, in_rows, part.width);
    part.in = {copy, kPanelColumns};
    simd.sum_rows(part);
  }
}

}  // namespace lazuli::cpu
