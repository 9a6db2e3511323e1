// Turning a sparse matrix from ELL form into the lists that Primitives::sum_rows takes. For example:
//
//                                by row                 by index
//     indices  [[4, -1,  7],     targets  0, 1, 2       targets  7, 4
//               [-1, -1, -1],    ends     2, 2, 3       ends     1, 3
//               [4, -1, -1]]     sources  4, 7, 4       sources  0, 0, 2
//
// The lists by row give an SpMM, and those by index its transpose. Where lists are walked many times, once for each
// panel of columns, they are put in the order of their lengths, so that the processor predicts where each loop ends.
#pragma once

#include <span>

#include "lazuli/backends/cpu/runtime/routine.h"
#include "lazuli/backends/cpu/runtime/scratch_layout.h"

namespace lazuli::cpu {

/// The indices and values of a sparse kernel, which are dense arrays of [rows, slots].
struct SparseMatrix {
  const uint32_t* indices;
  const float* values;  ///< Null for ones.
  int64_t rows;
  int64_t slots;
  /// An index is present if it is below this.
  uint32_t limit;

  /// Those of an SpMM or its transpose, in the box of `call`.
  static SparseMatrix of(const Kernel& kernel, const Call& call);

  SparseRow row(int64_t number) const {
    return {indices + number * slots, values == nullptr ? nullptr : values + number * slots, slots, limit};
  }

  /// Up to `count` rows from `first` on.
  SparseMatrix chunk(int64_t first, int64_t count) const {
    return {row(first).indices, row(first).values, std::min(count, rows - first), slots, limit};
  }
};

/// Whether an SpMM or its transpose has values.
inline bool has_values(const Kernel& kernel) { return kernel.inputs.size() > (kernel.has_bias ? 3 : 2); }

/// How many rows of `slots` to take at a time: `wanted`, or fewer if their lists would take too much memory.
inline int64_t limit_chunk_rows(int64_t wanted, int64_t slots) {
  constexpr int64_t kMaxChunkSlots = int64_t{1} << 17;
  return std::clamp<int64_t>(kMaxChunkSlots / slots, 1, wanted);
}

/// Empty lists with room for these numbers of lists and of entries.
RowLists take_lists(ScratchLayout& layout, int64_t lists, int64_t entries, bool has_weights);

/// Makes a list for each row, in their order, without the absent slots.
void list_by_row(const Primitives& simd, const SparseMatrix& matrix, RowLists& lists);

/// Copies the lists `from` into `to`, with the shortest first. Each keeps the order of its entries.
void sort_by_length(const RowLists& from, RowLists& to);

/// Transposes the lists `by_row`, whose sources are below `limit`, with a counting sort. Only the indices that occur
/// get a list, and the shortest come first. Each keeps the order of the rows, so the sums are repeatable.
/// `scratch` has index_scratch_elements(limit).
void list_by_index(const RowLists& by_row, int64_t limit, int32_t* scratch, RowLists& by_index);
inline int64_t index_scratch_elements(int64_t limit) { return 2 * limit + 1; }

}  // namespace lazuli::cpu
