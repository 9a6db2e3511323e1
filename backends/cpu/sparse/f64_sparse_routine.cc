// The three sparse kernels in f64, as plain loops that take one slot at a time. sparse_routine.h has their formulas.
#include <algorithm>
#include <numeric>

#include "lazuli/backends/cpu/sparse/routines.h"
#include "lazuli/backends/cpu/sparse/sparse_routine.h"

namespace lazuli::cpu {
namespace {

class F64SparseRoutine final : public Routine {
 public:
  explicit F64SparseRoutine(const Kernel& kernel)
      : kernel_(kernel), strides_(kernel), output_(static_cast<int>(kernel.inputs.size())) {}

  double cycles_per_point() const override { return 1; }

  void run(const Call& call) const override {
    if (!call.cursors[output_].accumulate) clear_output(call);
    constexpr std::array kRowsAndSlots = {SparseRoutine::kRows, SparseRoutine::kSlots};
    strides_.for_each_point(call, kRowsAndSlots, [&] { add_slot(call); });
  }

 private:
  void clear_output(const Call& call) const {
    const bool is_table = kernel_.kind == KernelKind::kSpmmTransposed;
    const int64_t rows = is_table ? kernel_.index_limit : call.extents[SparseRoutine::kRows];
    const int64_t row_stride = is_table ? kernel_.index_step : strides_(output_, SparseRoutine::kRows);
    const int column_axis = kernel_.kind == KernelKind::kSddmm ? SparseRoutine::kSlots : SparseRoutine::kWidth;
    for (int64_t row = 0; row < rows; ++row) {
      std::fill_n(call.cursors[output_].as<double>() + row * row_stride, call.extents[column_axis], 0);
    }
  }

  void add_slot(const Call& call) const {
    const int64_t index = *call.cursors[0].ints();
    if (index < 0 || index >= kernel_.index_limit) return;

    // The index chooses a row of the table, which is the output or the second input.
    const int64_t width = call.extents[SparseRoutine::kWidth];
    const bool indexes_output = kernel_.kind == KernelKind::kSpmmTransposed;
    const double* const from = call.cursors[1].as<double>() + (indexes_output ? 0 : index * kernel_.index_step);
    double* const to = call.cursors[output_].as<double>() + (indexes_output ? index * kernel_.index_step : 0);

    if (kernel_.kind == KernelKind::kSddmm) {
      *to += std::transform_reduce(from, from + width, call.cursors[2].as<double>(), 0.0);
      return;
    }
    const bool has_values = kernel_.inputs.size() > 2;
    const double factor = has_values ? *call.cursors[2].as<double>() : 1;
    for (int64_t i = 0; i < width; ++i) to[i] += factor * from[i];
  }

  const Kernel& kernel_;
  Strides strides_;
  int output_;
};

}  // namespace

std::unique_ptr<Routine> make_f64_sparse_routine(const Kernel& kernel) {
  return std::make_unique<F64SparseRoutine>(kernel);
}

}  // namespace lazuli::cpu
