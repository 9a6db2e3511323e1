#include "lazuli/backends/cpu/tables/entry_sort.h"

#include <algorithm>
#include <bit>
#include <utility>

namespace lazuli::cpu {

std::span<const Entry> sort_by_row(Workers& workers, int count, std::span<Entry> entries, Entry* spare, int64_t limit,
                                   int64_t* counters) {
  constexpr int kDigitBits = std::countr_zero(uint64_t{kSortCounters});
  count = workers.count_for(3 * static_cast<double>(entries.size()), count);

  for (int shift = 0; (limit - 1) >> shift > 0; shift += kDigitBits) {
    // Calls `visit` with each entry, and the counter of its worker for its digit.
    const auto for_each_entry = [&](bool clears_counters, const auto& visit) {
      workers.run(count, [&](int index) {
        int64_t* const own = counters + index * kSortCounters;
        if (clears_counters) std::fill_n(own, kSortCounters, 0);
        const Share share(std::ssize(entries), index, count);
        for (const Entry& entry : entries.subspan(share.begin, share.size)) {
          visit(entry, own[(entry.row >> shift) % kSortCounters]);
        }
      });
    };

    for_each_entry(/*clears_counters=*/true, [](const Entry&, int64_t& counter) { ++counter; });

    // A prefix sum turns each counter into the place where that worker's entries with that digit start.
    int64_t place = 0;
    for (int64_t digit = 0; digit < kSortCounters; ++digit) {
      for (int index = 0; index < count; ++index)
        place += std::exchange(counters[index * kSortCounters + digit], place);
    }

    for_each_entry(/*clears_counters=*/false, [spare](const Entry& entry, int64_t& next) { spare[next++] = entry; });
    entries = {std::exchange(spare, entries.data()), entries.size()};
  }
  return entries;
}

}  // namespace lazuli::cpu
