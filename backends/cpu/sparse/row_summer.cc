#include "lazuli/backends/cpu/sparse/row_summer.h"

#include <algorithm>

#include "lazuli/base/host_memory.h"

namespace lazuli::cpu {
namespace {

constexpr int64_t kPanelColumns = 64;
/// How often a row must be read, on average, to repay its copy.
constexpr int64_t kLeastReuse = 4;
/// A matrix this small is in the first-level cache as it is.
constexpr int64_t kCachedFloats = 8 << 10;

}  // namespace

RowSummer::RowSummer(const Primitives& simd, const Capacity& capacity)
    : simd_(simd),
      capacity_(capacity),
      list_bytes_(round_up(
          (2 * capacity.lists + (capacity.has_weights ? 2 : 1) * capacity.entries + 5) * int64_t{sizeof(int32_t)},
          kAlignment)),
      panel_bytes_(std::min(capacity.source_rows, capacity.entries / kLeastReuse) * kPanelColumns *
                   int64_t{sizeof(float)}) {}

RowLists RowSummer::lists_in(std::byte* memory) const {
  auto* const count = reinterpret_cast<int32_t*>(memory);
  int32_t* const targets = count + 1;
  int32_t* const ends = targets + capacity_.lists + 1;
  int32_t* const sources = ends + capacity_.lists + 1;
  return {count, targets, ends, sources,
          capacity_.has_weights ? reinterpret_cast<float*>(sources + capacity_.entries + 1) : nullptr};
}

void RowSummer::sum(const RowLists& lists, std::byte* panel, Source in, int64_t in_rows, const Block& out,
                    bool accumulate) const {
  const auto [count, targets, ends, sources, weights] = lists;
  if (*count == 0) return;
  RowSums sums = {out.data, out.row_stride, in, out.columns, *count, targets, ends, sources, weights, accumulate};
  if (in_rows * kLeastReuse > ends[*count - 1] || in.row_stride <= kPanelColumns ||
      in_rows * in.row_stride <= kCachedFloats) {
    return simd_.sum_rows(sums);
  }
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
