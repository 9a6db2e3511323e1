#include "lazuli/backends/cpu/tables/whole_batch.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <numeric>

#include "lazuli/base/platform/thread_count.h"

namespace lazuli::cpu {

SparseMatrix matrix_of(const Kernel& kernel, const Launch& launch) {
  return {.indices = data_of<uint32_t>(kernel.inputs[0], launch),
          .values = has_values(kernel) ? data_of(kernel.inputs[2], launch) : nullptr,
          .rows = kernel.extent(0, launch.batch),
          .slots = kernel.extents[1],
          .limit = unsigned_index_limit(kernel)};
}

void list_joined_rows(const Primitives& simd, std::span<const JoinedKernel> kernels, const Launch& launch,
                      std::span<const int32_t> rows, RowLists& lists) {
  constexpr int64_t kRowsAhead = 6;
  lists.count = std::ssize(rows);
  int64_t end = 0;
  for (int64_t list = 0; list < lists.count; ++list) {
    for (const auto& [kernel, first_row] : kernels) {
      const SparseMatrix matrix = matrix_of(*kernel, launch);
      const uint32_t* const later = matrix.row(rows[std::min(list + kRowsAhead, lists.count - 1)]).indices;
      for (int64_t slot = 0; slot < matrix.slots; slot += kMaxLanes) __builtin_prefetch(later + slot);

      const SparseRow slots = matrix.row(rows[list]);
      float* const weights = lists.weights != nullptr ? lists.weights + end : nullptr;
      const int64_t count = simd.keep_present(slots, lists.sources + end, weights);
      if (weights != nullptr && slots.values == nullptr) std::fill_n(weights, count, 1.0F);
      if (const auto shift = static_cast<int32_t>(first_row); shift > 0) {
        for (int32_t& source : std::span(lists.sources + end, count)) source += shift;
      }
      end += count;
    }
    lists.targets[list] = static_cast<int32_t>(list);
    lists.ends[list] = static_cast<int32_t>(end);
  }
}

RowNumbers::RowNumbers(ScratchLayout& layout, int64_t table_rows, int64_t capacity)
    : by_row_(layout.take<int32_t>(table_rows), table_rows), numbered_(layout.take<int32_t>(capacity), capacity) {}

void RowNumbers::clear(Workers& workers) {
  const int count = workers.count_for(static_cast<double>(by_row_.size()), INT64_MAX);
  workers.run(count, [&](int index) {
    const Share share(std::ssize(by_row_), index, count, kMaxLanes);
    std::ranges::fill(by_row_.subspan(share.begin, share.size), 0);
  });
}

void RowNumbers::mark_seen(const RowLists& lists) const {
  int32_t* const counts = by_row();
  for (const int32_t row : std::span(lists.sources, lists.entries())) {
    // Testing first lets the workers share the cache lines of frequent rows.
    const std::atomic_ref count(counts[row]);
    if (count.load(std::memory_order_relaxed) == 0) count.store(1, std::memory_order_relaxed);
  }
}

bool RowNumbers::assign(Workers& workers, int32_t min_count) {
  // Each worker counts the chosen rows in its range of the table. A prefix sum then gives its first number.
  const int count = workers.count_for(4 * static_cast<double>(by_row_.size()), INT64_MAX);
  const auto share_of = [&](int index) { return Share(std::ssize(by_row_), index, count, kMaxLanes); };
  std::array<int64_t, platform::kMaxThreads + 1> first_numbers;
  first_numbers[0] = 0;
  workers.run(count, [&](int index) {
    const auto counts = by_row_.subspan(share_of(index).begin, share_of(index).size);
    first_numbers[index + 1] = std::ranges::count_if(counts, [=](int32_t seen) { return seen >= min_count; });
  });
  std::partial_sum(first_numbers.begin(), first_numbers.begin() + count + 1, first_numbers.begin());
  if (first_numbers[count] > std::ssize(numbered_)) return false;

  count_ = first_numbers[count];
  workers.run(count, [&](int index) {
    const Share share = share_of(index);
    auto next = static_cast<int32_t>(first_numbers[index]);
    for (int64_t row = share.begin; row < share.begin + share.size; ++row) {
      const bool is_chosen = by_row_[row] >= min_count;
      by_row_[row] = is_chosen ? next : kUnnumbered;
      if (is_chosen) numbered_[next++] = static_cast<int32_t>(row);
    }
  });
  return true;
}

}  // namespace lazuli::cpu
