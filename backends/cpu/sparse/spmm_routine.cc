// The sparse and sampled products, which read rows of the table. Absent slots are dropped before any arithmetic.
#include <bit>
#include <tuple>
#include <utility>

#include "lazuli/backends/cpu/sparse/row_summer.h"
#include "lazuli/backends/cpu/sparse/sparse_routine.h"

namespace lazuli::cpu {
namespace {

class ProductRoutine final : public SparseRoutine {
 public:
  using SparseRoutine::SparseRoutine;

  int64_t scratch_bytes() const override { return summer_.list_bytes() + summer_.panel_bytes(); }

  void run(const Call& call) const override {
    if (is_scalar()) return look_up(call);
    const RowLists lists = summer_.lists_in(call.scratch);
    for (int64_t first = 0; first < call.extents[kRows]; first += chunk_rows_) {
      const int64_t rows = std::min(chunk_rows_, call.extents[kRows] - first);
      list_rows(call, first, rows, lists);
      const Slots<float> out = slots_of(call, output_, first);
      summer_.sum(lists, call.scratch + summer_.list_bytes(), {call.cursors[1].floats(), step_}, limit_,
                  {out.data, out.row_stride, 1, rows, call.extents[kWidth]}, call.cursors[output_].accumulate);
    }
  }

 private:
  void list_rows(const Call& call, int64_t first, int64_t rows, RowLists lists) const {
    const Slots<uint32_t> indices = indices_of(call, first);
    const Slots<float> values = slots_of(call, has_values() ? 2 : 0, first);
    const auto [slots, limit] = std::pair(slots_, limit_);
    int32_t count = 0;
    for (int32_t row = 0; row < rows; ++row) {
      for (int64_t slot = 0; slot < slots; ++slot) {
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

  void look_up(const Call& call) const {
    const Slots<uint32_t> indices = indices_of(call);
    const Slots<float> out = slots_of(call, output_);
    const uint32_t* const table = call.cursors[1].as<uint32_t>();
    const auto [rows, limit] = std::pair(call.extents[kRows], limit_);
    const bool accumulates = call.cursors[output_].accumulate;
    for (int64_t row = 0; row < rows; ++row) {
      // Masks, since a branch on presence is hard to predict.
      const uint32_t mask = -static_cast<uint32_t>(indices(row, 0) < limit);
      const auto value = std::bit_cast<float>(table[indices(row, 0) & mask] & mask);
      out(row, 0) = accumulates ? out(row, 0) + value : value;
    }
  }

  int64_t chunk_rows_ = rows_within_reason(512);
  RowSummer summer_ = RowSummer(simd_, {chunk_rows_, (chunk_rows_ * slots_), limit_, has_values()});
};

class SampledRoutine final : public SparseRoutine {
 public:
  using SparseRoutine::SparseRoutine;

  int64_t scratch_bytes() const override { return slots_ * int64_t{2 * sizeof(int64_t) + sizeof(float)}; }

  void run(const Call& call) const override {
    auto* const offsets = reinterpret_cast<int64_t*>(call.scratch);
    int64_t* const present = offsets + slots_;
    auto* const dots = reinterpret_cast<float*>(present + slots_);
    const bool accumulates = call.cursors[output_].accumulate;
    const Slots<uint32_t> indices = indices_of(call);
    const Slots<float> dense = slots_of(call, 2);
    const Slots<float> out = slots_of(call, output_);
    const auto [slots, limit, step] = std::tuple(call.extents[kSlots], limit_, step_);
    for (int64_t row = 0; row < call.extents[kRows]; ++row) {
      int64_t count = 0;
      for (int64_t slot = 0; slot < slots; ++slot) {
        const uint32_t index = indices(row, slot);
        offsets[count] = index * step;
        present[count] = slot;
        count += index < limit ? 1 : 0;
        if (!accumulates) out(row, slot) = 0;
      }
      simd_.dot_rows({dots, &dense(row, 0), call.cursors[1].floats(), offsets, count, call.extents[kWidth]});
      for (int64_t i = 0; i < count; ++i) out(row, present[i]) += dots[i];
    }
  }
};

}  // namespace

std::unique_ptr<Routine> make_sparse_routine(const Kernel& kernel, const Primitives& simd) {
  if (kernel.kind == KernelKind::kSpmm) return std::make_unique<ProductRoutine>(kernel, simd);
  if (kernel.kind == KernelKind::kSpmmTransposed) return make_transposed_routine(kernel, simd);
  return std::make_unique<SampledRoutine>(kernel, simd);
}

}  // namespace lazuli::cpu
