// Reading the rows of a TableGradient that has been prepared.
#include <algorithm>
#include <array>

#include "lazuli/backends/cpu/runtime/blocks.h"
#include "lazuli/backends/cpu/tables/table_gradient.h"

namespace lazuli::cpu {

std::span<const Entry> TableGradient::entries_from(int64_t row) const {
  return {std::ranges::lower_bound(entries_, row, {}, &Entry::row), entries_.end()};
}

Block TableGradient::hot_sums_from(int64_t column) const {
  const int64_t panel = column - column % kPanelColumns;
  const int64_t panel_columns = std::min(kPanelColumns, width_ - panel);
  const int64_t skipped = column - panel;
  return {hot_sums_ + panel * hot_rows_ + skipped, panel_columns, 1, hot_rows_, panel_columns - skipped};
}

void TableGradient::copy_hot_row(int64_t number, float* out, bool accumulate) const {
  for (int64_t column = 0; column < width_; column += kPanelColumns) {
    const Block panel = hot_sums_from(column);
    const Source sums = {panel.data + number * panel.row_stride, 0};
    // The next hot row lies right behind, in each panel.
    for (int64_t i = 0; i < panel.columns; i += kMaxLanes) __builtin_prefetch(sums.data + panel.row_stride + i);
    if (accumulate) {
      combine_block(simd_, Opcode::kAdd, {out + column, 0, 1, 1, panel.columns}, sums);
    } else {
      simd_.copy_rows(out + column, 0, sums, 1, panel.columns);
    }
  }
}

std::span<const Entry> TableGradient::sum_row(std::span<const Entry> entries, float* out, bool accumulate) const {
  const int32_t row = entries[0].row;
  if (entries[0].source < 0) {
    copy_hot_row(~entries[0].source, out, accumulate);
    return entries.subspan(1);
  }

  // The entries of a row are in the order of their terms. Those of one term become one list, or several if it is
  // long.
  constexpr int32_t kMaxListed = 256;
  std::array<int32_t, kMaxListed + kSpareEntries> sources;
  std::array<float, kMaxListed + kSpareEntries> weights;
  int32_t target = 0;
  int32_t listed = 0;
  RowSums sums = {.lists = {1, &target, &listed, sources.data(), has_weights_ ? weights.data() : nullptr},
                  .out = out,
                  .width = width_,
                  .store = accumulate ? RowSums::Store::kAdd : RowSums::Store::kOverwrite};

  const Term* term = terms_.data();
  while (!entries.empty() && entries[0].row == row) {
    while (entries[0].source >= term->end_source) ++term;
    listed = 0;
    for (const Entry& entry : entries) {
      if (entry.row != row || entry.source >= term->end_source || listed == kMaxListed) break;
      sources[listed] = static_cast<int32_t>(entry.source - term->first_source);
      weights[listed++] = entry.weight;
    }
    sums.in = {term->dense, width_};
    simd_.sum_rows(sums);
    sums.store = RowSums::Store::kAdd;
    entries = entries.subspan(listed);
  }
  return entries;
}

void TableGradient::sum_rows(int64_t first, int64_t count, float* out, bool accumulate) const {
  std::span<const Entry> entries = entries_from(first);
  for (int64_t done = 0; done < count; ++done) {
    const int64_t next = entries.empty() ? count : std::min(entries[0].row - first, count);
    if (!accumulate) std::fill(out + done * width_, out + next * width_, 0.0F);
    done = next;
    if (done < count) entries = sum_row(entries, out + done * width_, accumulate);
  }
}

}  // namespace lazuli::cpu
