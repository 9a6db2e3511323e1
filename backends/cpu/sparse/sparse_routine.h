// What the routines of the three sparse kernels share.
//
// The sparse matrix is in ELL form: `indices` and the optional `values` are [rows, slots], and a slot whose index is
// out of range is absent. The table is [index_limit, width], and `dense` is [rows, width]. Over the slots that are
// present:
//
//     SpMM              output[row, :]   = Σ over slots           values[row, slot] * table[index, :]
//     transposed SpMM   output[index, :] = Σ over rows and slots  values[row, slot] * dense[row, :]
//     SDDMM             output[row, slot] = dense[row, :] · table[index, :]
//
// The last two are the gradients of the first, for the table and for the values.
#pragma once

#include <algorithm>

#include "lazuli/backends/cpu/runtime/routine.h"
#include "lazuli/backends/cpu/sparse/row_lists.h"

namespace lazuli::cpu {

/// A view along the first two axes of the domain. One that runs along the width has a slot stride of 0.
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
      : kernel_(kernel),
        simd_(simd),
        strides_(kernel),
        output_(static_cast<int>(kernel.inputs.size())),
        slots_(kernel.extents[kSlots]),
        width_(kernel.extents[kWidth]),
        limit_(unsigned_index_limit(kernel)),
        table_row_stride_(kernel.index_step) {}

  /// For a narrow table, handling the index takes longer than the arithmetic.
  double cycles_per_point() const override {
    return std::max(1.5 / static_cast<double>(simd_.lanes), 3.0 / static_cast<double>(width_));
  }

  /// The axes of the domain.
  static constexpr int kRows = 0;
  static constexpr int kSlots = 1;
  static constexpr int kWidth = 2;

 protected:
  template <typename T = float>
  Slots<T> slots_of(const Call& call, int view, int64_t first_row = 0) const {
    return {call.cursors[view].as<T>() + first_row * strides_(view, kRows), strides_(view, kRows),
            strides_(view, kSlots)};
  }

  /// They are read as unsigned, so `index < limit_` says whether a slot is present.
  Slots<uint32_t> indices_of(const Call& call) const { return slots_of<uint32_t>(call, 0); }

  /// Whether the kernel is a plain look-up of numbers: each row has one index, and the table one column.
  bool is_scalar() const { return table_row_stride_ == 1 && slots_ == 1 && output_ == 2; }

  const Kernel& kernel_;
  const Primitives& simd_;
  Strides strides_;
  /// The output's number among the views.
  int output_;
  int64_t slots_;
  int64_t width_;
  /// The rows of the table.
  uint32_t limit_;
  int64_t table_row_stride_;
};

}  // namespace lazuli::cpu
