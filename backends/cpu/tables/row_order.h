#pragma once

#include <span>

#include "lazuli/backends/cpu/sparse/row_lists.h"
#include "lazuli/backends/cpu/tables/entry_sort.h"

namespace lazuli::cpu {

/// An order for the rows of a sparse matrix in which neighbours tend to read the same part of the table: that of their
/// first indices. Features often come in blocks of which a sample uses one, as a chess net has a block for each place
/// of the king. A chunk of the batch then reads a tenth of the table's rows, and finds them in the cache.
class RowOrder {
 public:
  /// For up to `rows` rows, and `workers` workers.
  RowOrder(ScratchLayout& layout, int64_t rows, int workers)
      : entries_(layout.take<Entry>(2 * rows)),
        counters_(layout.take<int64_t>(workers * kSortCounters)),
        workers_(workers) {}

  /// Writes the numbers of the matrix's rows to `order`.
  void find(Workers& workers, const SparseMatrix& matrix, int32_t* order) const;

 private:
  Entry* entries_;
  int64_t* counters_;
  int workers_;
};

}  // namespace lazuli::cpu
