// The rows of a scatter or a transposed SpMM, as sums over its sorted entries. They need no atomics, so they repeat to
// the bit.
//
// A few rows may have most of the entries. So the sorted list is cut into segments of equal length, and a row has two
// parts: its "head", which lies in the segment where it starts, and one partial sum for each later segment. A team
// takes one head or one such segment, and no team has much more to do than another.
//
// The columns are cut into panels, and all teams of one panel come before those of the next. The source's panel then
// stays in the cache, although each of its rows is read once for each of its entries.
#pragma once

#include <string>

#include "lazuli/backends/gpu/skeletons/entry_sort.h"

namespace lazuli::gpu {

/// Statements that add to `subtotal` the vector of terms at the current point.
std::string add_scattered_term(const KernelText& text);

class SortedSums {
 public:
  explicit SortedSums(const KernelText& text);

  /// For an output in memory.
  Routine storing_routine() const;

  /// For one that is summed on demand. The first prepares what the others need, which are for the kernels that read it.
  Routine preparing_routine();
  Routine updating_routine(const KernelText& map) const;
  Routine checking_routine(const KernelText& check) const;

 private:
  /// A team for each of `items`, and each panel. `work` sees `item` and `column`.
  Pass pass_over_panels(const KernelText& text, const PerBatch& items, const std::string& condition,
                        const std::string& work) const;
  Pass summing_pass(bool with_heads) const;
  Pass bounding_pass() const;

  /// Statements that add to `subtotal`: the entries from `begin` to `end`, and the partial sums of `row`.
  std::string add_entries(const KernelText& text) const;
  std::string add_partial_sums(int width) const;
  /// Statements that store `subtotal` at `row` and `column`.
  std::string store_row(const KernelText& text) const;
  /// Statements that set `gradient` to the whole sum at `row` and `column`.
  std::string sum_row(int width) const;
  BytesPerBatch bytes_of_partial_sums() const;
  BytesPerBatch bytes_of_entries() const;

  ScatterAxes axes_;
  KernelText text_;
  SortedEntries sorted_;
  Count columns_;
  PerBatch segments_;
  /// Expressions.
  std::string segment_length_;
  std::string partial_sums_;
  /// The largest magnitudes of each factor that each of several groups has found.
  std::string bounds_;
};

}  // namespace lazuli::gpu
