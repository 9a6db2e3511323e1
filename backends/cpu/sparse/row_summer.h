#pragma once

#include <cstddef>

#include "lazuli/backends/cpu/runtime/blocks.h"

namespace lazuli::cpu {

/// The arrays of a RowSums, which are a sparse matrix in CSR form, while they are written. `count` is that of the
/// lists.
struct RowLists {
  int32_t* count;
  int32_t* targets;
  int32_t* ends;
  int32_t* sources;
  float* weights;
};

/// Adds up lists of a dense matrix's rows, which is the arithmetic of both SpMM and its transpose.
///
/// If each row is read many times, it works on one panel of 64 columns after another, and first copies the panel into
/// compact memory. That stays in the cache, whereas in place, rows that are a power of two apart would evict each
/// other.
class RowSummer {
 public:
  /// The most that one call of sum() is given.
  struct Capacity {
    int64_t lists;
    /// In all lists together.
    int64_t entries;
    /// Of the dense matrix.
    int64_t source_rows;
    bool has_weights;
  };

  RowSummer(const Primitives& simd, const Capacity& capacity);

  int64_t list_bytes() const { return list_bytes_; }
  int64_t panel_bytes() const { return panel_bytes_; }
  /// Lays the arrays out in list_bytes() of memory. Each has a spare element, for writers that store before they test.
  RowLists lists_in(std::byte* memory) const;

  /// Sums each list of rows of `in`, in its order, into its target row of `out`. `in` has `in_rows` rows, and `panel`
  /// has panel_bytes().
  void sum(const RowLists& lists, std::byte* panel, Source in, int64_t in_rows, const Block& out,
           bool accumulate) const;

 private:
  const Primitives& simd_;
  Capacity capacity_;
  int64_t list_bytes_;
  int64_t panel_bytes_;
};

}  // namespace lazuli::cpu
