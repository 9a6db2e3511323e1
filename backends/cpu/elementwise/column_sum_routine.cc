// The sums of a wide matrix's columns, as in the gradient of a bias. They stay in registers while the rows are read.
#include <array>
#include <numeric>
#include <utility>

#include "lazuli/backends/cpu/elementwise/routines.h"

namespace lazuli::cpu {
namespace {

class ColumnSumRoutine final : public Routine {
 public:
  ColumnSumRoutine(const Kernel& kernel, const Primitives& simd)
      : simd_(simd), row_stride_(kernel.inputs[0].strides[0]) {
    std::iota(row_numbers_.begin(), row_numbers_.end(), 0);
  }

  int64_t scratch_bytes() const override { return kBlockColumns * int64_t{sizeof(float)}; }
  double cycles_per_point() const override { return 2.0 / static_cast<double>(simd_.lanes); }

  /// The rows are added up in three levels, which keeps the rounding error small.
  void run(const Call& call) const override {
    auto* const partial = reinterpret_cast<float*>(call.scratch);
    const int64_t rows = call.extents[0];
    for (int64_t column = 0; column < call.extents[1]; column += kBlockColumns) {
      const int64_t columns = std::min(kBlockColumns, call.extents[1] - column);
      float* const out = call.cursors[1].floats() + column;
      bool accumulates = call.cursors[1].accumulate;

      const float* const in = call.cursors[0].floats() + column;

      // A few rows, or none, are one level by themselves.
      if (rows <= kListedRows) sum({in, row_stride_}, rows, columns, out, accumulates);
      for (int64_t row = 0; rows > kListedRows && row < rows; row += kListedRows * kListsPerPartial) {
        const int64_t count = std::min(rows - row, kListedRows * kListsPerPartial);
        sum({in + row * row_stride_, row_stride_}, count, columns, partial, false);
        sum({partial, 0}, 1, columns, out, std::exchange(accumulates, true));
      }
    }
  }

 private:
  static constexpr int64_t kBlockColumns = 2048;
  /// Each row is a stream of reads, and the processor can follow only so many.
  static constexpr int64_t kListedRows = 16;
  static constexpr int64_t kListsPerPartial = 128;

  void sum(Source in, int64_t rows, int64_t columns, float* out, bool accumulates) const {
    int32_t target = 0;
    do {
      auto listed = static_cast<int32_t>(std::min(rows, kListedRows));
      const RowLists list = {1, &target, &listed, const_cast<int32_t*>(row_numbers_.data())};
      const bool adds = std::exchange(accumulates, true);
      simd_.sum_rows({list, in, out, 0, columns, adds ? RowSums::Store::kAdd : RowSums::Store::kOverwrite});
      in.data += listed * in.row_stride;
      rows -= listed;
    } while (rows > 0);
  }

  const Primitives& simd_;
  int64_t row_stride_;
  std::array<int32_t, kListedRows + kSpareEntries> row_numbers_;
};

}  // namespace

bool is_column_sum(const Kernel& kernel) {
  constexpr int64_t kMinColumns = 128;
  if (kernel.kind != KernelKind::kReduce || kernel.combine != Opcode::kAdd || kernel.rank() != 2) return false;
  const bool only_loads = kernel.formula.size() == 1 && kernel.inputs.size() == 1;
  return only_loads && kernel.inputs[0].strides[1] == 1 && kernel.outputs[0].strides == Sizes{0, 1} &&
         kernel.extents[1] >= kMinColumns;
}

std::unique_ptr<Routine> make_column_sum_routine(const Kernel& kernel, const Primitives& simd) {
  return std::make_unique<ColumnSumRoutine>(kernel, simd);
}

}  // namespace lazuli::cpu
