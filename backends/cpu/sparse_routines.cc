// The three sparse kernels. Absent slots are dropped before any arithmetic, and every sum is held in registers: the
// transposed product first sorts its slots by index, so that it too writes each row once.
#include <algorithm>

#include "lazuli/backends/cpu/routine.h"
#include "lazuli/device/host_memory.h"

namespace lazuli::cpu {
namespace {

constexpr int kRows = 0;
constexpr int kSlots = 1;
constexpr int kWidth = 2;

class SparseRoutine : public Routine {
 public:
  SparseRoutine(const Kernel& kernel, const Primitives& simd)
      : simd_(simd),
        strides_(kernel),
        output_(static_cast<int>(kernel.inputs.size())),
        slots_(kernel.extents[kSlots]),
        limit_(kernel.index_limit),
        step_(kernel.index_step) {}

  double cycles_per_point() const override { return 2.0 / static_cast<double>(simd_.lanes); }

 protected:
  float* at(const Call& call, int view, int64_t row, int64_t slot = 0) const {
    return call.cursors[view].floats() + row * strides_(view, kRows) + slot * strides_(view, kSlots);
  }
  int32_t index_at(const Call& call, int64_t row, int64_t slot) const {
    return *reinterpret_cast<const int32_t*>(at(call, 0, row, slot));
  }
  bool is_present(int64_t index) const { return static_cast<uint64_t>(index) < static_cast<uint64_t>(limit_); }
  bool has_values() const { return output_ == 3; }

  const Primitives& simd_;
  Strides strides_;
  int output_;
  int64_t slots_;
  int64_t limit_;
  int64_t step_;
};

class ProductRoutine final : public SparseRoutine {
 public:
  using SparseRoutine::SparseRoutine;

  int64_t scratch_bytes() const override { return slots_ * int64_t{sizeof(int64_t) + sizeof(float)}; }

  void run(const Call& call) const override {
    if (step_ == 1 && slots_ == 1 && !has_values()) return look_up(call);
    auto* const offsets = reinterpret_cast<int64_t*>(call.scratch);
    float* const weights = has_values() ? reinterpret_cast<float*>(offsets + slots_) : nullptr;
    for (int64_t row = 0; row < call.extents[kRows]; ++row) {
      int64_t count = 0;
      for (int64_t slot = 0; slot < slots_; ++slot) {
        const int64_t index = index_at(call, row, slot);
        offsets[count] = index * step_;
        if (weights != nullptr) weights[count] = *at(call, 2, row, slot);
        count += is_present(index) ? 1 : 0;
      }
      simd_.sum_rows({at(call, output_, row), at(call, 1, row), offsets, weights, count, call.extents[kWidth],
                      call.cursors[output_].accumulate});
    }
  }

 private:
  /// One number for each index, which is not worth a call.
  void look_up(const Call& call) const {
    static constexpr float kAbsent = 0;
    for (int64_t row = 0; row < call.extents[kRows]; ++row) {
      const int64_t index = index_at(call, row, 0);
      const float value = *(is_present(index) ? at(call, 1, row) + index : &kAbsent);
      float& out = *at(call, output_, row);
      out = call.cursors[output_].accumulate ? out + value : value;
    }
  }
};

class TransposedRoutine final : public SparseRoutine {
 public:
  using SparseRoutine::SparseRoutine;

  int64_t scratch_bytes() const override {
    return capacity() * int64_t{sizeof(int64_t) + sizeof(Entry) + sizeof(float) + sizeof(int32_t)} +
           limit_ * int64_t{sizeof(int32_t)};
  }

  void run(const Call& call) const override {
    const Cursor& table = call.cursors[output_];
    for (int64_t index = 0; !table.accumulate && index < limit_; ++index) {
      std::fill_n(table.floats() + index * step_, call.extents[kWidth], 0.0F);
    }
    const int64_t most_rows = capacity() / slots_;
    for (int64_t row = 0; row < call.extents[kRows]; row += most_rows) {
      add_rows(call, row, std::min(row + most_rows, call.extents[kRows]));
    }
  }

 private:
  struct Entry {
    int64_t dense_offset;
    int32_t index;
    float weight;
  };

  /// How many slots are sorted at a time.
  int64_t capacity() const { return std::max<int64_t>(slots_, 16384); }

  void add_rows(const Call& call, int64_t begin, int64_t end) const {
    auto* const entries = reinterpret_cast<Entry*>(call.scratch);
    auto* const offsets = reinterpret_cast<int64_t*>(entries + capacity());
    auto* const weights = reinterpret_cast<float*>(offsets + capacity());
    auto* const used_indices = reinterpret_cast<int32_t*>(weights + capacity());
    // Only the counters of indices that occur are touched, so the size of the table costs no time.
    int32_t* const counters = used_indices + capacity();

    int64_t count = 0;
    for (int64_t row = begin; row < end; ++row) {
      for (int64_t slot = 0; slot < slots_; ++slot) {
        const int32_t index = index_at(call, row, slot);
        entries[count] = {row * strides_(1, kRows), index, has_values() ? *at(call, 2, row, slot) : 1};
        count += is_present(index) ? 1 : 0;
      }
    }
    const std::span<const Entry> present(entries, count);
    int64_t used = 0;
    for (const Entry& entry : present) counters[entry.index] = 0;
    for (const Entry& entry : present) {
      used_indices[used] = entry.index;
      used += counters[entry.index]++ == 0 ? 1 : 0;
    }
    int32_t start = 0;
    for (const int32_t index : std::span(used_indices, used)) start += std::exchange(counters[index], start);
    for (const Entry& entry : present) {
      const int32_t place = counters[entry.index]++;
      offsets[place] = entry.dense_offset;
      weights[place] = entry.weight;
    }

    start = 0;
    for (const int32_t index : std::span(used_indices, used)) {
      simd_.sum_rows({call.cursors[output_].floats() + index * step_, call.cursors[1].floats(), offsets + start,
                      has_values() ? weights + start : nullptr, counters[index] - start, call.extents[kWidth], true});
      start = counters[index];
    }
  }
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
    for (int64_t row = 0; row < call.extents[kRows]; ++row) {
      int64_t count = 0;
      for (int64_t slot = 0; slot < call.extents[kSlots]; ++slot) {
        const int64_t index = index_at(call, row, slot);
        offsets[count] = index * step_;
        present[count] = slot;
        count += is_present(index) ? 1 : 0;
        if (!accumulates) *at(call, output_, row, slot) = 0;
      }
      simd_.dot_rows({dots, at(call, 2, row), at(call, 1, row), offsets, count, call.extents[kWidth]});
      for (int64_t i = 0; i < count; ++i) *at(call, output_, row, present[i]) += dots[i];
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
