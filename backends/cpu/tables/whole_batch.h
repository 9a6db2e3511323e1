// What the stages that take a whole batch through a large table share.
#pragma once

#include <span>

#include "lazuli/backends/cpu/runtime/workers.h"
#include "lazuli/backends/cpu/sparse/row_lists.h"
#include "lazuli/backends/host/host_backend.h"

namespace lazuli::cpu {

/// The first element of `view`.
template <typename T = float>
T* data_of(const View& view, const Launch& launch) {
  return reinterpret_cast<T*>(host_pointer(launch.tensors[view.tensor])) + view.offset;
}

/// The indices and values of an SpMM or its transpose, for the whole batch.
SparseMatrix matrix_of(const Kernel& kernel, const Launch& launch);

/// A sparse kernel among several that have the same rows, and whose tables are taken as one long table.
struct JoinedKernel {
  const Kernel* kernel;
  /// Where its own table starts in that one.
  int64_t first_row;
};

/// Makes a list for each of `rows`, with its entries in all of `kernels`. The targets count from 0. If `lists` has
/// weights, those of a kernel without values are 1.
void list_joined_rows(const Primitives& simd, std::span<const JoinedKernel> kernels, const Launch& launch,
                      std::span<const int32_t> rows, RowLists& lists);

/// Whether to keep a number for each row of a table, which panels need. With fewer slots in the batch than that, its
/// rows are rarely read twice, and the step's time should not grow with the table.
inline bool repays_numbering(int64_t table_rows, int64_t slots) { return table_rows <= 2 * slots; }

/// Gives consecutive numbers to some rows of a table, so that a compact copy can hold just those.
class RowNumbers {
 public:
  static constexpr int32_t kUnnumbered = -1;

  RowNumbers() = default;
  /// For a table of `table_rows`, of which at most `capacity` get a number.
  RowNumbers(ScratchLayout& layout, int64_t table_rows, int64_t capacity);

  /// For each row of the table: at first how often the caller has seen it, and after assign() its number.
  int32_t* by_row() const { return by_row_.data(); }
  /// The rows that have a number, in ascending order.
  std::span<const int32_t> rows() const { return numbered_.first(count_); }

  /// Sets the counts to 0.
  void clear(Workers& workers);
  /// Sets the counts of the rows that `lists` name to 1. Several workers may do so at once.
  void mark_seen(const RowLists& lists) const;
  /// Numbers the rows that were seen at least `min_count` times. It returns false if they exceed the capacity.
  bool assign(Workers& workers, int32_t min_count);

 private:
  std::span<int32_t> by_row_;
  std::span<int32_t> numbered_;
  int64_t count_ = 0;
};

}  // namespace lazuli::cpu
