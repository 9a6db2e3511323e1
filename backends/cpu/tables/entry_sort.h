#pragma once

#include <span>

#include "lazuli/backends/cpu/runtime/workers.h"

namespace lazuli::cpu {

/// One term of a table's gradient: `weight` times the dense row `source` is added to the table's row `row`.
struct Entry {
  int32_t row;
  int32_t source;
  float weight;
};

/// How many counters sort_by_row needs for each of its workers.
inline constexpr int64_t kSortCounters = 512;

/// A stable radix sort by up to `count` workers, for rows below `limit`. Its time does not grow with the table, beyond
/// a pass for every nine bits. The result is either in `entries` or in `spare`, which is as long.
std::span<const Entry> sort_by_row(Workers& workers, int count, std::span<Entry> entries, Entry* spare, int64_t limit,
                                   int64_t* counters);

}  // namespace lazuli::cpu
