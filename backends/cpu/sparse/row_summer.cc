#include "lazuli/backends/cpu/sparse/row_summer.h"

#include <algorithm>

#include "lazuli/base/host_memory.h"

namespace lazuli::cpu {
namespace {

constexpr int64_t kPanelColumns = 64;
/// How often a row must be read, on average, to repay its copy.
constexpr int64_t kMinReuse = 4;
/// A matrix this small is in the first-level cache as it is.
constexpr int64_t kCachedFloats = 8 << 10;

/// All of the arrays have elements of four bytes.
int64_t count_list_elements(const RowSummer::Capacity& capacity) {
  const int64_t targets_and_ends = 2 * (capacity.lists + 1);
  const int64_t sources = capacity.entries + 1;
  const int64_t weights = (capacity.has_weights ? capacity.entries : 0) + 1;
  return 1 + targets_and_ends + sources + weights;
}

}  // namespace

RowSummer::RowSummer(const Primitives& simd, const Capacity& capacity)
    : simd_(simd),
      capacity_(capacity),
      list_bytes_(round_up(count_list_elements(capacity) * int64_t{sizeof(int32_t)}, kAlignment)),
      panel_bytes_(std::min(capacity.source_rows, capacity.entries / kMinReuse) * kPanelColumns *
                   int64_t{sizeof(float)}) {}

RowLists RowSummer::lists_in(std::byte* memory) const {
  auto* const count = reinterpret_cast<int32_t*>(memory);
  int32_t* const targets = count + 1;
  int32_t* const ends = targets + capacity_.lists + 1;
  int32_t* const sources = ends + capacity_.lists + 1;
  auto* const weights = reinterpret_cast<float*>(sources + capacity_.entries + 1);
  return {count, targets, ends, sources, capacity_.has_weights ? weights : nullptr};
}

void RowSummer::sum(const RowLists& lists, std::byte* panel, Source in, int64_t in_rows, const Block& out,
                    bool accumulate) const {
  const auto [count, targets, ends, sources, weights] = lists;
  if (*count == 0) return;
  RowSums sums = {out.data, out.row_stride, in, out.columns, *count, targets, ends, sources, weights, accumulate};

  const int64_t entries = ends[*count - 1];
  const bool is_rarely_read = in_rows * kMinReuse > entries;
  const bool is_compact = in.row_stride <= kPanelColumns || in_rows * in.row_stride <= kCachedFloats;
  if (is_rarely_read || is_compact) return simd_.sum_rows(sums);

  auto* const copy = reinterpret_cast<float*>(panel);
  for (int64_t column = 0; column < out.columns; column += kPanelColumns) {
    sums.width = std::min(kPanelColumns, out.columns - column);
    simd_.copy_rows(copy, sums.width, {in.data + column, in.row_stride}, in_rows, sums.width);
    sums.in = {copy, sums.width};
    sums.out = out.data + column;
    simd_.sum_rows(sums);
  }
}

}  // namespace lazuli::cpu
