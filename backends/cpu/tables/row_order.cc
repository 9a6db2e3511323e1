#include "lazuli/backends/cpu/tables/row_order.h"

#include <bit>

namespace lazuli::cpu {

void RowOrder::find(Workers& workers, const SparseMatrix& matrix, int32_t* order) const {
  const int count = workers.count_for(10 * static_cast<double>(matrix.rows), workers_);
  const auto for_each_row = [&](const auto& visit) {
    workers.run(count, [&](int index) {
      const Share share(matrix.rows, index, count);
      for (int64_t row = share.begin; row < share.begin + share.size; ++row) visit(static_cast<int32_t>(row));
    });
  };

  // The leading bits are enough, and take one pass of the sort.
  const int shift = static_cast<int>(std::bit_width((matrix.limit - 1) / uint32_t{kSortCounters}));
  for_each_row([&](int32_t row) {
    const uint32_t first = matrix.row(row).indices[0];
    entries_[row] = {static_cast<int32_t>(first < matrix.limit ? first >> shift : 0), row};
  });
  const std::span<const Entry> sorted =
      sort_by_row(workers, count, std::span(entries_, matrix.rows), entries_ + matrix.rows, kSortCounters, counters_);
  for_each_row([&](int32_t place) { order[place] = sorted[place].source; });
}

}  // namespace lazuli::cpu
