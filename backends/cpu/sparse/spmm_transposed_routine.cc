// The transposed SpMM of a tile, which is the gradient of a table that is small enough for each worker to have a copy.
// tables/table_gradient.h is for the others.
//
// Adding each slot's term to the table as it comes would read and write a row of the table for every slot. Instead, a
// chunk of the sparse matrix is transposed into a list of dense rows for each index (see row_lists.h). Each row of the
// table is then summed in registers, and written once for each chunk.
#include <algorithm>

#include "lazuli/backends/cpu/sparse/panels.h"
#include "lazuli/backends/cpu/sparse/routines.h"
#include "lazuli/backends/cpu/sparse/sparse_routine.h"
#include "lazuli/base/host_memory.h"

namespace lazuli::cpu {
namespace {

/// With more rows, a panel of them leaves the first-level cache. With fewer, the table is read and written more often.
constexpr int64_t kTransposedChunkRows = 256;

class SpmmTransposedRoutine final : public SparseRoutine {
 public:
  SpmmTransposedRoutine(const Kernel& kernel, const Primitives& simd)
      : SparseRoutine(kernel, simd), chunk_rows_(limit_chunk_rows(kTransposedChunkRows, slots_)) {}

  int64_t scratch_bytes() const override { return bytes_of<Scratch>(*this); }

  std::optional<Grain> grain(int /*axis*/) const override { return Grain{.unit = kMaxLanes, .least = 2 * kMaxLanes}; }

  void run(const Call& call) const override {
    ScratchLayout layout(call.scratch);
    Scratch scratch(layout, *this);
    if (is_scalar() && limit_ <= call.extents[kRows]) return add_scalars(call, scratch.totals);

    float* const table = call.cursors[output_].floats();
    const int64_t width = call.extents[kWidth];
    if (!call.cursors[output_].accumulate) {
      for (int64_t row = 0; row < limit_; ++row) std::fill_n(table + row * table_row_stride_, width, 0.0F);
    }

    const SparseMatrix matrix = SparseMatrix::of(kernel_, call);
    for (int64_t first = 0; first < matrix.rows; first += chunk_rows_) {
      list_by_row(simd_, matrix.chunk(first, chunk_rows_), scratch.by_row);
      list_by_index(scratch.by_row, limit_, scratch.for_sorting, scratch.by_index);

      const Slots<float> dense = slots_of(call, 1, first);
      const RowSums sums = {scratch.by_index,    {dense.data, dense.row_stride}, table, table_row_stride_, width,
                            RowSums::Store::kAdd};
      if (repays_panels(sums.lists, scratch.by_row.count, dense.row_stride)) {
        sum_through_panels(simd_, sums, scratch.by_row.count, scratch.panel);
      } else {
        simd_.sum_rows(sums);
      }
    }
  }

 private:
  static constexpr int64_t kDroppedTotals = 8;

  struct Scratch {
    Scratch(ScratchLayout& layout, const SpmmTransposedRoutine& routine) {
      const int64_t rows = routine.chunk_rows_;
      const int64_t entries = rows * routine.slots_;
      by_row = take_lists(layout, rows, entries, has_values(routine.kernel_));
      by_index = take_lists(layout, std::min<int64_t>(routine.limit_, entries), entries, has_values(routine.kernel_));
      panel = layout.take<float>(rows * kPanelColumns);
      for_sorting = layout.take<int32_t>(index_scratch_elements(routine.limit_));
      totals = layout.take<double>(routine.is_scalar() ? routine.limit_ + kDroppedTotals : 0);
    }

    RowLists by_row;
    RowLists by_index;
    float* panel;
    int32_t* for_sorting;
    double* totals;
  };

  /// A table of one column is a weighted histogram, and needs no sort. The totals are doubles, which makes up for
  /// adding the terms one by one.
  void add_scalars(const Call& call, double* totals) const {
    const Slots<uint32_t> indices = indices_of(call);
    const Slots<float> terms = slots_of(call, 1);
    float* const table = call.cursors[output_].floats();
    const int64_t rows = call.extents[kRows];
    const uint32_t limit = limit_;

    if (call.cursors[output_].accumulate) {
      std::copy_n(table, limit, totals);
    } else {
      std::fill_n(totals, limit, 0);
    }

    // The terms of absent indices go to further totals, which are dropped. With only one, each would wait for the last.
    std::fill_n(totals + limit, kDroppedTotals, 0);
    for (int64_t row = 0; row < rows; ++row) {
      totals[std::min<uint32_t>(indices(row, 0), limit + row % kDroppedTotals)] += terms(row, 0);
    }
    std::copy_n(totals, limit, table);
  }

  int64_t chunk_rows_;
};

}  // namespace

std::unique_ptr<Routine> make_spmm_transposed_routine(const Kernel& kernel, const Primitives& simd) {
  return std::make_unique<SpmmTransposedRoutine>(kernel, simd);
}

}  // namespace lazuli::cpu
