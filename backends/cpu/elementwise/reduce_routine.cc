// Reduce kernels. Strips that end in the same outputs are first combined with each other, element by element: that is
// vectorised whatever the shape, and summing in two levels keeps the rounding error of a long sum small.
#include <algorithm>
#include <limits>
#include <utility>

#include "lazuli/backends/cpu/elementwise/interpreter.h"

namespace lazuli::cpu {
namespace {

constexpr int64_t kStripsPerFlush = 128;

/// The longest reduced axis before the last, unless that is as short as a pool's window.
int choose_reduced_row_axis(const Kernel& kernel) {
  int chosen = kNoAxis;
  for (int axis = 0; axis < kernel.rank() - 1; ++axis) {
    const bool reduced = kernel.outputs[0].strides[axis] == 0;
    if (reduced && typical_extent(kernel, axis) >= typical_extent(kernel, chosen)) chosen = axis;
  }
  constexpr int64_t kLongestWindow = 7;
  return typical_extent(kernel, chosen) > kLongestWindow ? chosen : choose_row_axis(kernel);
}

class ReduceRoutine final : public Routine {
 public:
  ReduceRoutine(const Kernel& kernel, const Primitives& simd)
      : kernel_(kernel),
        simd_(simd),
        combine_(kernel.combine),
        output_(static_cast<int>(kernel.inputs.size())),
        row_axis_(choose_reduced_row_axis(kernel)),
        column_axis_(kernel.rank() > 0 ? kernel.rank() - 1 : kNoAxis),
        outer_axes_(other_axes(kernel, {row_axis_, column_axis_})),
        strides_(kernel),
        machine_(kernel, simd, row_axis_, column_axis_) {
    for (int axis = 0; axis < kernel.rank(); ++axis) {
      if (strides_(output_, axis) != 0) kept_axes_.push_back(axis);
    }
    for (const int axis : outer_axes_) (strides_(output_, axis) != 0 ? outer_kept_axes_ : window_axes_).push_back(axis);
  }

  int64_t scratch_bytes() const override {
    return machine_.scratch_bytes() + 2 * kRegisterFloats * int64_t{sizeof(float)};
  }
  double cycles_per_point() const override { return machine_.cycles_per_point(); }

  void run(const Call& call) const override {
    if (call.extents[0] > 0 && keeps_plane()) {
      return strides_.for_each_point(call, outer_kept_axes_, [&] { reduce_windows(call); });
    }
    if (!call.cursors[output_].accumulate) reset_output(call);
    if (call.extents[row_axis_] == 0 || call.extents[column_axis_] == 0) return;
    strides_.for_each_point(call, outer_axes_, [&] { reduce_plane(call); });
  }

 private:
  /// Whether each element of a strip has an output of its own, and few terms: as in a pool.
  bool keeps_plane() const {
    int64_t terms = 1;
    for (const int axis : window_axes_) terms *= typical_extent(kernel_, axis);
    return strides_(output_, row_axis_) != 0 && strides_(output_, column_axis_) != 0 && terms <= kStripsPerFlush;
  }

  /// Finishes one strip after another, so that each output is written once.
  void reduce_windows(const Call& call) const {
    const int64_t rows = call.extents[row_axis_];
    const int64_t columns = call.extents[column_axis_];
    auto* const partial = reinterpret_cast<float*>(call.scratch + machine_.scratch_bytes());
    for (int64_t row = 0; row < rows; row += machine_.strip_rows(columns)) {
      for (int64_t column = 0; column < columns; column += machine_.strip_columns()) {
        const Strip strip = {row, column, std::min(machine_.strip_rows(columns), rows - row),
                             std::min(machine_.strip_columns(), columns - column)};
        const Block output = machine_.block_of(call, output_, strip);
        const bool is_direct = output.column_stride == 1 && !call.cursors[output_].accumulate;
        const Block total = is_direct ? output : Block{partial, strip.columns, 1, strip.rows, strip.columns};
        bool is_first = true;
        strides_.for_each_point(call, window_axes_, [&] {
          machine_.begin_plane(call);
          const Source values = machine_.run_strip(call, strip);
          std::exchange(is_first, false) ? write_block(simd_, total, values)
                                         : combine_block(simd_, combine_, total, values);
        });
        if (is_direct) continue;
        call.cursors[output_].accumulate ? combine_block(simd_, combine_, output, {partial, strip.columns})
                                         : write_block(simd_, output, {partial, strip.columns});
      }
    }
  }

  void reset_output(const Call& call) const {
    const float neutral = combine_ == Opcode::kAdd ? 0 : -std::numeric_limits<float>::infinity();
    const int inner = kept_axes_.empty() ? kNoAxis : kept_axes_.back();
    const std::span<const int> outer(kept_axes_.data(), kept_axes_.size() - (inner == kNoAxis ? 0 : 1));
    strides_.for_each_point(call, outer, [&] {
      float* const line = call.cursors[output_].floats();
      for (int64_t i = 0; i < call.extents[inner]; ++i) line[i * strides_(output_, inner)] = neutral;
    });
  }

  void reduce_plane(const Call& call) const {
    const int64_t rows = call.extents[row_axis_];
    const int64_t columns = call.extents[column_axis_];
    const int64_t most_rows = machine_.strip_rows(columns);
    const bool rows_are_reduced = strides_(output_, row_axis_) == 0;
    auto* const partial = reinterpret_cast<float*>(call.scratch + machine_.scratch_bytes());

    machine_.begin_plane(call);
    for (int64_t column = 0; column < columns; column += machine_.strip_columns()) {
      for (int64_t row = 0; row < rows;) {
        Strip strip = {row, column, std::min(most_rows, rows - row),
                       std::min(machine_.strip_columns(), columns - column)};
        const int64_t strips = rows_are_reduced ? std::min(kStripsPerFlush, (rows - row) / strip.rows) : 1;
        const Block total = {partial, strip.columns, 1, strip.rows, strip.columns};
        Source values = machine_.run_strip(call, strip);
        if (strips > 1) {
          write_block(simd_, total, values);
          values = {partial, strip.columns};
        }
        for (int64_t i = 1; i < strips; ++i) {
          strip.row += strip.rows;
          combine_block(simd_, combine_, total, machine_.run_strip(call, strip));
        }
        flush(machine_.block_of(call, output_, strip), values, partial + kRegisterFloats);
        row += strips * strip.rows;
      }
    }
  }

  /// Combines a strip's values into the output.
  void flush(Block output, Source values, float* folded) const {
    if (output.column_stride == 0) {
      if (output.row_stride == 0 && values.row_stride == output.columns) {
        output = {output.data, 0, 0, 1, output.rows * output.columns};
      }
      simd_.fold_rows(combine_, folded, values, output.rows, output.columns, /*resume=*/false);
      output = {output.data, 0, output.row_stride, 1, output.rows};
      values = {folded};
    } else if (output.row_stride == 0 && output.rows > 1) {
      std::copy_n(values.data, output.columns, folded);
      values.data += values.row_stride;
      combine_block(simd_, combine_, {folded, 0, 1, output.rows - 1, output.columns}, values);
      output.rows = 1;
      values = {folded};
    }
    combine_block(simd_, combine_, output, values);
  }

  const Kernel& kernel_;
  const Primitives& simd_;
  Opcode combine_;
  int output_;
  int row_axis_;
  int column_axis_;
  std::vector<int> outer_axes_;
  std::vector<int> kept_axes_;
  /// The outer axes that stay, and those that are reduced.
  std::vector<int> outer_kept_axes_;
  std::vector<int> window_axes_;
  Strides strides_;
  VectorInterpreter machine_;
};

}  // namespace

std::unique_ptr<Routine> make_reduce_routine(const Kernel& kernel, const Primitives& simd) {
  return std::make_unique<ReduceRoutine>(kernel, simd);
}

}  // namespace lazuli::cpu
