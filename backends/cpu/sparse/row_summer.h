#pragma once

#include <cstddef>

#include "lazuli/backends/cpu/runtime/blocks.h"

namespace lazuli::cpu {

/// As in RowSums.
struct RowLists {
  int32_t* count;
  int32_t* targets;
  int32_t* ends;
  int32_t* sources;
  float* weights;
};

/// Adds up lists of a matrix's rows. Where each row is read many times it goes panel by panel, through a compact copy
/// of a few columns that stays in cache. In place, rows that are a power of two apart would evict each other.
class RowSummer {
 public:
  struct Capacity {
    int64_t lists;
    int64_t entries;
    int64_t source_rows;
    bool has_weights;
  };

  RowSummer(const Primitives& simd, const Capacity& capacity);

  int64_t list_bytes() const { return list_bytes_; }
  int64_t panel_bytes() const { return panel_bytes_; }
  /// Lays out list_bytes() of memory. Each array has room for one more.
  RowLists lists_in(std::byte* memory) const;

  /// Sums lists of the `in_rows` rows of `in`, each in its order.
  void sum(const RowLists& lists, std::byte* panel, Source in, int64_t in_rows, const Block& out,
           bool accumulate) const;

 private:
  const Primitives& simd_;
  Capacity capacity_;
  int64_t list_bytes_;
  int64_t panel_bytes_;
};

}  // namespace lazuli::cpu
