// The three sparse kernels. Both products list the present slots of a chunk of rows and hand the lists to a RowSummer:
// the transposed one first sorts them by index, so that it too writes each row once.
#include <algorithm>
#include <bit>
#include <tuple>
#include <utility>

#include "lazuli/backends/cpu/routine.h"
#include "lazuli/backends/cpu/row_summer.h"
#include "lazuli/device/host_memory.h"

namespace lazuli::cpu {
namespace {

constexpr int kRows = 0;
constexpr int kSlots = 1;
constexpr int kWidth = 2;

/// A view of [rows, slots].
template <typename T>
struct Slots {
  T* data;
  int64_t row_stride;
  int64_t slot_stride;

  T& operator()(int64_t row, int64_t slot) const { return data[row * row_stride + slot * slot_stride]; }
};

class SparseRoutine : public Routine {
 public:
  SparseRoutine(const Kernel& kernel, const Primitives& simd)
      : simd_(simd),
        strides_(kernel),
        output_(static_cast<int>(kernel.inputs.size())),
        slots_(kernel.extents[kSlots]),
        width_(kernel.extents[kWidth]),
        limit_(static_cast<uint32_t>(std::min(kernel.index_limit, int64_t{INT32_MAX} + 1))),
        step_(kernel.index_step) {}

  double cycles_per_point() const override {
    return std::max(1.5 / static_cast<double>(simd_.lanes), 3.0 / static_cast<double>(width_));
  }

 protected:
  template <typename T = float>
  Slots<T> slots_of(const Call& call, int view, int64_t first_row = 0) const {
    return {call.cursors[view].as<T>() + first_row * strides_(view, kRows), strides_(view, kRows),
            strides_(view, kSlots)};
  }
  /// As unsigned, an absent index is beyond the limit.
  Slots<uint32_t> indices_of(const Call& call, int64_t first_row = 0) const {
    return slots_of<uint32_t>(call, 0, first_row);
  }
  bool has_values() const { return output_ == 3; }
  /// Whether each row has one index, and each index one number.
  bool is_scalar() const { return step_ == 1 && slots_ == 1 && !has_values(); }
  /// As many rows as `wanted`, unless their lists would be too long.
  int64_t rows_within_reason(int64_t wanted) const {
    return std::clamp<int64_t>((int64_t{1} << 18) / slots_, 1, wanted);
  }

  const Primitives& simd_;
  Strides strides_;
  int output_;
  int64_t slots_;
  int64_t width_;
  uint32_t limit_;
  int64_t step_;
};

class ProductRoutine final : public SparseRoutine {
 public:
  using SparseRoutine::SparseRoutine;

  int64_t scratch_bytes() const override { return summer_.scratch_bytes(); }

  void run(const Call& call) const override {
    if (is_scalar()) return look_up(call);
    const RowLists lists = summer_.lists_in(call.scratch);
    for (int64_t first = 0; first < call.extents[kRows]; first += chunk_rows_) {
      const int64_t rows = std::min(chunk_rows_, call.extents[kRows] - first);
      list_rows(call, first, rows, lists);
      const Slots<float> out = slots_of(call, output_, first);
      summer_.sum(call.scratch, rows, {call.cursors[1].floats(), step_}, limit_,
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
  RowSummer summer_{simd_, {chunk_rows_, chunk_rows_* slots_, limit_, has_values()}};
};

class TransposedRoutine final : public SparseRoutine {
 public:
  using SparseRoutine::SparseRoutine;

  int64_t scratch_bytes() const override {
    return summer_.scratch_bytes() + (int64_t{limit_} + 1) * (is_scalar() ? 8 : 4);
  }

  void run(const Call& call) const override {
    const Cursor& table = call.cursors[output_];
    const int64_t all_rows = call.extents[kRows];
    if (is_scalar() && limit_ <= all_rows) return add_scalars(call);
    const Block out = {table.floats(), step_, 1, limit_, call.extents[kWidth]};
    const bool overwrites = !table.accumulate && lists_every_index(std::min(chunk_rows_, all_rows));
    for (int64_t index = 0; !table.accumulate && !overwrites && index < limit_; ++index) {
      std::fill_n(out.data + index * step_, out.columns, 0.0F);
    }
    for (int64_t first = 0; first < all_rows; first += chunk_rows_) {
      const int64_t rows = std::min(chunk_rows_, all_rows - first);
      const int64_t lists = sort_by_index(call, first, rows, /*keeps_empty=*/overwrites && first == 0);
      const Slots<float> dense = slots_of(call, 1, first);
      summer_.sum(call.scratch, lists, {dense.data, dense.row_stride}, rows, out, !overwrites || first > 0);
    }
  }

 private:
  /// Otherwise only the indices that occur are touched, so that the size of the table costs no time.
  bool lists_every_index(int64_t rows) const { return limit_ <= rows * slots_; }

  /// Makes a list of rows for each index, and returns their number.
  int64_t sort_by_index(const Call& call, int64_t first, int64_t rows, bool keeps_empty) const {
    const RowLists lists = summer_.lists_in(call.scratch);
    auto* const counters = reinterpret_cast<int32_t*>(call.scratch + summer_.scratch_bytes());
    const Slots<uint32_t> indices = indices_of(call, first);
    const Slots<float> values = slots_of(call, has_values() ? 2 : 0, first);
    const auto for_each_slot = [&, slots = slots_, limit = limit_](auto visit) {
      for (int32_t row = 0; row < rows; ++row) {
        for (int64_t slot = 0; slot < slots; ++slot) {
          if (const uint32_t index = indices(row, slot); index < limit) visit(index, row, slot);
        }
      }
    };

    int64_t used = 0;
    const auto list_if = [&](bool is_wanted, uint32_t index) {
      lists.targets[used] = static_cast<int32_t>(index);
      used += is_wanted ? 1 : 0;
    };
    if (lists_every_index(rows)) {
      std::fill_n(counters, limit_, 0);
      for_each_slot([&](uint32_t index, auto...) { ++counters[index]; });
      for (uint32_t index = 0; index < limit_; ++index) list_if(keeps_empty || counters[index] > 0, index);
    } else {
      for_each_slot([&](uint32_t index, auto...) { counters[index] = 0; });
      for_each_slot([&](uint32_t index, auto...) { list_if(counters[index]++ == 0, index); });
    }
    int32_t end = 0;
    for (int64_t list = 0; list < used; ++list)
      lists.ends[list] = end += std::exchange(counters[lists.targets[list]], end);
    for_each_slot([&](uint32_t index, int32_t row, int64_t slot) {
      const int32_t place = counters[index]++;
      lists.sources[place] = row;
      if (lists.weights != nullptr) lists.weights[place] = values(row, slot);
    });
    return used;
  }

  /// In double, which makes up for adding the terms one by one. Absent ones go to an extra total.
  void add_scalars(const Call& call) const {
    auto* const totals = reinterpret_cast<double*>(call.scratch + summer_.scratch_bytes());
    const Slots<uint32_t> indices = indices_of(call);
    const Slots<float> terms = slots_of(call, 1);
    const auto [rows, limit] = std::pair(call.extents[kRows], limit_);
    float* const table = call.cursors[output_].floats();
    call.cursors[output_].accumulate ? std::copy_n(table, limit, totals) : std::fill_n(totals, limit, 0);
    totals[limit] = 0;
    for (int64_t row = 0; row < rows; ++row) totals[std::min(indices(row, 0), limit)] += terms(row, 0);
    std::copy_n(totals, limit, table);
  }

  /// Each chunk reads and writes the table, so it has about as many rows.
  int64_t chunk_rows_ = rows_within_reason(std::clamp<int64_t>(std::bit_ceil<uint64_t>(limit_), 128, 8192));
  RowSummer summer_{simd_,
                    {std::min<int64_t>(limit_, chunk_rows_* slots_), chunk_rows_* slots_, chunk_rows_, has_values()}};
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
  if (kernel.kind == KernelKind::kSparseProduct) return std::make_unique<ProductRoutine>(kernel, simd);
  if (kernel.kind == KernelKind::kSparseTransposed) return std::make_unique<TransposedRoutine>(kernel, simd);
  return std::make_unique<SampledRoutine>(kernel, simd);
}

}  // namespace lazuli::cpu
