// SpMM. A chunk of rows is first converted to lists by row (see row_lists.h), so that each row of the output is the sum
// of a list of the table's rows.
//
// Where the table's rows are read many times, the sums go panel by panel (see panels.h). The table in panels is this
// routine's packed input, so it is made once a step for all tiles and workers, and in inference only once.
#include <bit>

#include "lazuli/backends/cpu/sparse/panels.h"
#include "lazuli/backends/cpu/sparse/routines.h"
#include "lazuli/backends/cpu/sparse/sparse_routine.h"

namespace lazuli::cpu {
namespace {

/// A tile has at most 256 samples, but a sample may have several rows.
int64_t count_chunk_rows(const Kernel& kernel) { return kernel.batched && kernel.extents[0] == 1 ? 256 : 512; }

class SpmmRoutine final : public SparseRoutine {
 public:
  SpmmRoutine(const Kernel& kernel, const Primitives& simd)
      : SparseRoutine(kernel, simd),
        chunk_rows_(limit_chunk_rows(count_chunk_rows(kernel), slots_)),
        narrow_(is_narrow(kernel.inputs[1].dtype) ? &simd.narrow[static_cast<size_t>(kernel.inputs[1].dtype)]
                                                  : nullptr) {}

  int64_t scratch_bytes() const override { return bytes_of<Scratch>(*this); }

  std::optional<Grain> grain(int axis) const override {
    return axis == kWidth && is_worth_packing() ? std::optional(Grain{kPanelColumns}) : std::nullopt;
  }

  /// Each part of the copy is a panel.
  std::optional<Packing> packing(int64_t /*batch*/) const override {
    if (!is_worth_packing()) return std::nullopt;
    const int64_t panels = divide_up(width_, kPanelColumns);
    const int64_t bytes = panels * limit_ * kPanelColumns * int64_t{sizeof(float)};
    return Packing{.input = 1, .bytes = bytes, .parts = panels, .layout = {limit_, width_}};
  }

  void pack(const Call& call, std::byte* copy, int64_t first, int64_t count) const override {
    for (int64_t panel = first; panel < first + count; ++panel) {
      const int64_t column = panel * kPanelColumns;
      const int64_t columns = std::min(kPanelColumns, width_ - column);
      float* const out = reinterpret_cast<float*>(copy) + column * limit_;
      if (narrow_ == nullptr) {
        simd_.copy_rows(out, kPanelColumns, {call.cursors[1].floats() + column, table_row_stride_}, limit_, columns);
        continue;
      }
      // A table that is packed stays in the cache, where converting it would cost more than its bytes do.
      for (int64_t row = 0; row < limit_; ++row) {
        const std::byte* const in = call.cursors[1].bytes(kernel_.inputs[1].dtype, row * table_row_stride_ + column);
        narrow_->widen(out + row * kPanelColumns, in, 1, columns);
      }
    }
  }

  void run(const Call& call) const override {
    const DType table_type = kernel_.inputs[1].dtype;
    if (is_scalar() && !is_narrow(table_type)) return look_up_scalars(call);

    ScratchLayout layout(call.scratch);
    Scratch scratch(layout, *this);
    const SparseMatrix matrix = SparseMatrix::of(kernel_, call);
    for (int64_t first = 0; first < matrix.rows; first += chunk_rows_) {
      list_by_row(simd_, matrix.chunk(first, chunk_rows_), scratch.by_row);
      const Slots<float> out = slots_of(call, output_, first);
      sum_lists(call, scratch,
                {.lists = scratch.by_row,
                 .in = {reinterpret_cast<const float*>(call.cursors[1].bytes(table_type)), table_row_stride_},
                 .out = out.data,
                 .out_row_stride = out.row_stride,
                 .width = call.extents[kWidth],
                 .store = call.cursors[output_].accumulate ? RowSums::Store::kAdd : RowSums::Store::kOverwrite,
                 .bias = kernel_.has_bias ? call.cursors[output_ - 1].floats() : nullptr});
    }
  }

 private:
  struct Scratch {
    Scratch(ScratchLayout& layout, const SpmmRoutine& routine) {
      const int64_t entries = routine.chunk_rows_ * routine.slots_;
      by_row = take_lists(layout, routine.chunk_rows_, entries, has_values(routine.kernel_));
      by_length = take_lists(layout, routine.chunk_rows_, entries, has_values(routine.kernel_));
      panel = layout.take<float>(std::min<int64_t>(routine.limit_, entries / kMinRowReuse) * kPanelColumns);
    }

    RowLists by_row;
    RowLists by_length;
    float* panel;
  };

  /// Whether a chunk can read each of the table's rows many times. With fewer reads, a table that is read in place is
  /// as fast, and leaves the cache to the other kernels of the tile.
  bool rereads_table() const {
    constexpr int64_t kMinSlotsForEachRow = 10;
    return limit_ * kMinSlotsForEachRow <= chunk_rows_ * slots_;
  }

  /// A second copy of the table also has to be small.
  bool is_worth_packing() const {
    constexpr int64_t kMaxPackedFloats = 2 << 20;
    return kernel_.batched && slots_ >= kMinRowReuse && rereads_table() && gains_by_panels(limit_, width_) &&
           limit_ * width_ <= kMaxPackedFloats;
  }

  /// Each sum has the same terms in the same order whichever way is taken, so a sample's result has the same bits in
  /// any batch.
  void sum_lists(const Call& call, Scratch& scratch, RowSums sums) const {
    const bool reads_packed = call.packed != nullptr && sums.lists.entries() >= int64_t{limit_};
    if (narrow_ != nullptr && !reads_packed) return narrow_->sum_rows(sums, sums.in.data);
    const bool copies_panels = rereads_table() && repays_panels(sums.lists, limit_, table_row_stride_);
    if (!reads_packed && !copies_panels) return simd_.sum_rows(sums);

    sort_by_length(scratch.by_row, scratch.by_length);
    sums.lists = scratch.by_length;
    if (!reads_packed) return sum_through_panels(simd_, sums, limit_, scratch.panel);

    // The copy is of the whole table, but this call may be a worker's share of the columns.
    const int64_t first_column = call.cursors[1].offset - kernel_.inputs[1].offset;
    for (int64_t column = 0; column < sums.width; column += kPanelColumns) {
      RowSums part = narrow_to_panel(sums, column);
      part.in = {reinterpret_cast<const float*>(call.packed) + (first_column + column) * limit_, kPanelColumns};
      simd_.sum_rows(part);
    }
  }

  void look_up_scalars(const Call& call) const {
    const Slots<uint32_t> indices = indices_of(call);
    const Slots<float> out = slots_of(call, output_);
    const uint32_t* const table_bits = call.cursors[1].as<uint32_t>();
    const int64_t rows = call.extents[kRows];
    const uint32_t limit = limit_;
    const bool accumulates = call.cursors[output_].accumulate;

    for (int64_t row = 0; row < rows; ++row) {
      // Without a branch: an absent index reads element 0, and the mask then makes that value 0, even if it is NaN.
      const uint32_t mask = -static_cast<uint32_t>(indices(row, 0) < limit);
      const auto value = std::bit_cast<float>(table_bits[indices(row, 0) & mask] & mask);
      out(row, 0) = accumulates ? out(row, 0) + value : value;
    }
  }

  int64_t chunk_rows_;
  /// Null unless the table is of a narrow type.
  const NarrowPrimitives* narrow_;
};

}  // namespace

std::unique_ptr<Routine> make_spmm_routine(const Kernel& kernel, const Primitives& simd) {
  return std::make_unique<SpmmRoutine>(kernel, simd);
}

}  // namespace lazuli::cpu
