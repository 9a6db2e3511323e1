// What the routines of the three sparse kernels share.
#pragma once

#include <algorithm>

#include "lazuli/backends/cpu/runtime/routine.h"

namespace lazuli::cpu {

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
  static constexpr int kRows = 0;
  static constexpr int kSlots = 1;
  static constexpr int kWidth = 2;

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

std::unique_ptr<Routine> make_transposed_routine(const Kernel& kernel, const Primitives& simd);

}  // namespace lazuli::cpu
