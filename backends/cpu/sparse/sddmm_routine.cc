// SDDMM. For each row it lists the slots that are present, and then takes the dot products of the dense row with their
// rows of the table, several at a time.
#include "lazuli/backends/cpu/sparse/routines.h"
#include "lazuli/backends/cpu/sparse/sparse_routine.h"

namespace lazuli::cpu {
namespace {

class SddmmRoutine final : public SparseRoutine {
 public:
  using SparseRoutine::SparseRoutine;

  /// For each slot that is present: its offset in the table, its number, and its dot product.
  int64_t scratch_bytes() const override { return slots_ * int64_t{2 * sizeof(int64_t) + sizeof(float)}; }

  void run(const Call& call) const override {
    auto* const table_offsets = reinterpret_cast<int64_t*>(call.scratch);
    int64_t* const present_slots = table_offsets + slots_;
    auto* const dots = reinterpret_cast<float*>(present_slots + slots_);

    const Slots<uint32_t> indices = indices_of(call);
    const float* const table = call.cursors[1].floats();
    const Slots<float> dense = slots_of(call, 2);
    const Slots<float> out = slots_of(call, output_);
    const bool accumulates = call.cursors[output_].accumulate;
    const int64_t slots = call.extents[kSlots];
    const uint32_t limit = limit_;
    const int64_t table_row_stride = table_row_stride_;

    for (int64_t row = 0; row < call.extents[kRows]; ++row) {
      // Without a branch: every slot is written, and the next overwrites an absent one.
      int64_t count = 0;
      for (int64_t slot = 0; slot < slots; ++slot) {
        const uint32_t index = indices(row, slot);
        table_offsets[count] = index * table_row_stride;
        present_slots[count] = slot;
        count += index < limit ? 1 : 0;
        if (!accumulates) out(row, slot) = 0;
      }

      simd_.dot_rows({dots, &dense(row, 0), table, table_offsets, count, call.extents[kWidth]});
      for (int64_t i = 0; i < count; ++i) out(row, present_slots[i]) += dots[i];
    }
  }
};

}  // namespace

std::unique_ptr<Routine> make_sddmm_routine(const Kernel& kernel, const Primitives& simd) {
  return std::make_unique<SddmmRoutine>(kernel, simd);
}

}  // namespace lazuli::cpu
