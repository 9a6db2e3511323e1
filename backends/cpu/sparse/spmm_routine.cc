// SpMM. A chunk of rows is first converted to CSR form, which drops the absent slots. Each row of the output is then a
// list of the table's rows, which RowSummer adds up. For example:
//
//     indices  [[4, -1,  7],      targets  0, 1, 2
//               [-1, -1, -1],  => ends     2, 2, 3
//               [4, -1, -1]]      sources  4, 7, 4
#include <bit>

#include "lazuli/backends/cpu/sparse/routines.h"
#include "lazuli/backends/cpu/sparse/row_summer.h"
#include "lazuli/backends/cpu/sparse/sparse_routine.h"

namespace lazuli::cpu {
namespace {

class SpmmRoutine final : public SparseRoutine {
 public:
  SpmmRoutine(const Kernel& kernel, const Primitives& simd)
      : SparseRoutine(kernel, simd),
        chunk_rows_(limit_chunk_rows(512)),
        summer_(simd, {.lists = chunk_rows_,
                       .entries = chunk_rows_ * slots_,
                       .source_rows = limit_,
                       .has_weights = has_values()}) {}

  int64_t scratch_bytes() const override { return summer_.list_bytes() + summer_.panel_bytes(); }

  void run(const Call& call) const override {
    if (is_scalar()) return look_up_scalars(call);

    const RowLists lists = summer_.lists_in(call.scratch);
    std::byte* const panel = call.scratch + summer_.list_bytes();
    const Source table = {call.cursors[1].floats(), table_row_stride_};
    for (int64_t first = 0; first < call.extents[kRows]; first += chunk_rows_) {
      const int64_t rows = std::min(chunk_rows_, call.extents[kRows] - first);
      list_present_slots(call, first, rows, lists);

      const Slots<float> out = slots_of(call, output_, first);
      const Block out_rows = {out.data, out.row_stride, 1, rows, call.extents[kWidth]};
      summer_.sum(lists, panel, table, limit_, out_rows, call.cursors[output_].accumulate);
    }
  }

 private:
  void list_present_slots(const Call& call, int64_t first, int64_t rows, RowLists lists) const {
    const Slots<uint32_t> indices = indices_of(call, first);
    const Slots<float> values = values_of(call, first);
    // Members are copied, since the compiler has to assume that each store below may change them.
    const int64_t slots = slots_;
    const uint32_t limit = limit_;

    int32_t count = 0;
    for (int32_t row = 0; row < rows; ++row) {
      for (int64_t slot = 0; slot < slots; ++slot) {
        // A branch on presence would be hard to predict. So every slot is written, and the next overwrites an absent
        // one.
        const uint32_t index = indices(row, slot);
        lists.sources[count] = static_cast<int32_t>(index);
        if (lists.weights != nullptr) lists.weights[count] = values(row, slot);
        count += index < limit ? 1 : 0;
      }
      lists.targets[row] = row;
      lists.ends[row] = count;
    }
    *lists.count = static_cast<int32_t>(rows);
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
  RowSummer summer_;
};

}  // namespace

std::unique_ptr<Routine> make_spmm_routine(const Kernel& kernel, const Primitives& simd) {
  return std::make_unique<SpmmRoutine>(kernel, simd);
}

}  // namespace lazuli::cpu
