// A gather with one list of indices, as index_select, padding and resizing have. Where the list has a run of
// consecutive indices, what it names is a block of the source, which is copied in vectors.
#include <algorithm>
#include <utility>

#include "lazuli/backends/cpu/sparse/routines.h"

namespace lazuli::cpu {
namespace {

class BlockGatherRoutine final : public Routine {
 public:
  BlockGatherRoutine(const Kernel& kernel, const Primitives& simd)
      : kernel_(kernel),
        simd_(simd),
        strides_(kernel),
        rows_(kernel.rank() - 2),
        columns_(kernel.rank() - 1),
        listed_(strides_(kIndices, columns_) != 0 ? columns_ : rows_),
        outer_axes_(other_axes(kernel, {rows_, columns_})),
        by_element_(make_indexing_routine(kernel)) {}

  int64_t scratch_bytes() const override {
    return std::max<int64_t>(kMaxRuns * sizeof(Run), by_element_->scratch_bytes());
  }
  double cycles_per_point() const override { return 1; }

  void run(const Call& call) const override {
    const std::span<const Run> runs = find_runs(call);
    if (runs.empty()) return by_element_->run(call);

    // If the list runs along the columns, a few rows at a time get all their runs, while they are in the cache.
    const int64_t rows = listed_ == columns_ ? call.extents[rows_] : 1;
    constexpr int64_t kRowsAtOnce = 32;
    strides_.for_each_point(call, outer_axes_, [&] {
      for (int64_t row = 0; row < rows; row += kRowsAtOnce) {
        for (const Run& run : runs) copy(call, run, row, std::min(kRowsAtOnce, rows - row));
      }
    });
  }

 private:
  static constexpr int kIndices = 0;
  static constexpr int kSource = 1;
  static constexpr int kOutput = 2;
  static constexpr int64_t kMaxRuns = 1024;

  /// `count` places of the list from `first` on, which have the indices from `index` on.
  struct Run {
    int64_t first;
    int64_t count;
    int64_t index;
  };

  /// There are none if an index is absent, or the runs are too many to gain from.
  std::span<const Run> find_runs(const Call& call) const {
    constexpr int64_t kMinMeanColumns = 8;
    const int64_t length = call.extents[listed_];
    const int64_t max_runs = std::min(kMaxRuns, listed_ == columns_ ? length / kMinMeanColumns : length);
    auto* const runs = reinterpret_cast<Run*>(call.scratch);
    int64_t count = 0;
    for (int64_t i = 0; i < length; ++i) {
      const int64_t index = call.cursors[kIndices].ints()[i * strides_(kIndices, listed_)];
      if (index < 0 || index >= kernel_.index_limit) return {};
      if (count > 0 && index == runs[count - 1].index + runs[count - 1].count) {
        ++runs[count - 1].count;
      } else {
        if (count == max_runs) return {};
        runs[count++] = {i, 1, index};
      }
    }
    return {runs, static_cast<size_t>(count)};
  }

  /// `row` and `rows` count only if the list runs along the columns.
  void copy(const Call& call, const Run& run, int64_t row, int64_t rows) const {
    const float* const from =
        call.cursors[kSource].floats() + run.index * kernel_.index_step + row * strides_(kSource, rows_);
    const int64_t out_row_stride = strides_(kOutput, rows_);
    float* const to = call.cursors[kOutput].floats() + run.first * strides_(kOutput, listed_) + row * out_row_stride;
    if (listed_ == columns_)
      return simd_.copy_rows(to, out_row_stride, {from, strides_(kSource, rows_)}, rows, run.count);
    simd_.copy_rows(to, out_row_stride, {from, kernel_.index_step}, run.count, call.extents[columns_]);
  }

  const Kernel& kernel_;
  const Primitives& simd_;
  Strides strides_;
  /// The last two axes, and the one of them that the list runs along.
  int rows_;
  int columns_;
  int listed_;
  std::vector<int> outer_axes_;
  std::unique_ptr<Routine> by_element_;
};

}  // namespace

bool is_block_gather(const Kernel& kernel) {
  if (kernel.kind != KernelKind::kGather || kernel.rank() < 2) return false;
  const View& indices = kernel.inputs[0];
  const View& source = kernel.inputs[1];
  const View& output = kernel.outputs[0];
  const bool has_one_list = std::ranges::count(indices.strides, 0) == kernel.rank() - 1;
  if (!has_one_list || size_of(source.dtype) != sizeof(float) || output.accumulate || output.strides.back() != 1)
    return false;

  const int rows = kernel.rank() - 2;
  if (indices.strides.back() != 0) return kernel.index_step == 1 && source.strides.back() == 0;
  return indices.strides[rows] != 0 && source.strides[rows] == 0 && source.strides.back() == 1;
}

std::unique_ptr<Routine> make_block_gather_routine(const Kernel& kernel, const Primitives& simd) {
  return std::make_unique<BlockGatherRoutine>(kernel, simd);
}

}  // namespace lazuli::cpu
