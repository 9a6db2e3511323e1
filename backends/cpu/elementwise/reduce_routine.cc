// Reduce kernels. The vector interpreter computes the terms a chunk at a time, and this routine combines them.
//
// Chunks whose terms go to the same outputs are first combined with each other, element by element, into a partial
// result of the size of a chunk. Only that is then reduced along its rows or columns, and combined into the output.
// The first step is vectorised whatever the shape is, and summing in two levels keeps the rounding error small.
//
// For example, the column sums of [4096, 64] take chunks of 32 rows. All 128 chunks are added up into one [32, 64], and
// then its 32 rows are added to the 64 outputs.
#include <algorithm>

#include "lazuli/backends/cpu/elementwise/interpreter.h"
#include "lazuli/backends/cpu/elementwise/routines.h"
#include "lazuli/device/kernel/arithmetic.h"

namespace lazuli::cpu {
namespace {

/// The most chunks that are combined into one partial result.
constexpr int64_t kChunksPerPartial = 128;

/// The axis that chunks take their rows from. It is the longest reduced axis before the last, unless that is as short
/// as the window of a pool.
int choose_reduced_row_axis(const Kernel& kernel) {
  int longest = kNoAxis;
  for (int axis = 0; axis < kernel.rank() - 1; ++axis) {
    const bool is_reduced = kernel.outputs[0].strides[axis] == 0;
    if (is_reduced && typical_extent(kernel, axis) >= typical_extent(kernel, longest)) longest = axis;
  }

  constexpr int64_t kMaxWindow = 7;
  return typical_extent(kernel, longest) > kMaxWindow ? longest : choose_row_axis(kernel);
}

class ReduceRoutine final : public Routine {
 public:
  ReduceRoutine(const Kernel& kernel, const Primitives& simd)
      : kernel_(kernel),
        simd_(simd),
        combine_(kernel.combine),
        output_(static_cast<int>(kernel.inputs.size())),
        row_axis_(choose_reduced_row_axis(kernel)),
        column_axis_(last_axis_of(kernel)),
        outer_axes_(other_axes(kernel, {row_axis_, column_axis_})),
        strides_(kernel),
        interpreter_(kernel, simd, row_axis_, column_axis_) {
    for (int axis = 0; axis < kernel.rank(); ++axis) {
      if (!is_reduced(axis)) kept_axes_.push_back(axis);
    }
    for (const int axis : outer_axes_) (is_reduced(axis) ? outer_reduced_axes_ : outer_kept_axes_).push_back(axis);
  }

  /// Two more registers follow those of the interpreter: the partial result, and its reduction along one axis.
  int64_t scratch_bytes() const override {
    return interpreter_.scratch_bytes() + 2 * kRegisterFloats * int64_t{sizeof(float)};
  }
  double cycles_per_point() const override { return interpreter_.cycles_per_point(); }

  void run(const Call& call) const override {
    if (call.extents[0] > 0 && reduces_windows()) {
      strides_.for_each_point(call, outer_kept_axes_, [&] { reduce_windows(call); });
      return;
    }

    if (!call.cursors[output_].accumulate) reset_output(call);
    if (call.extents[row_axis_] == 0 || call.extents[column_axis_] == 0) return;
    strides_.for_each_point(call, outer_axes_, [&] { reduce_plane(call); });
  }

 private:
  bool is_reduced(int axis) const { return strides_(output_, axis) == 0; }

  float* partial_in(const Call& call) const {
    return reinterpret_cast<float*>(call.scratch + interpreter_.scratch_bytes());
  }

  /// The largest chunk of the call's plane that starts at `row` and `column`.
  Rectangle chunk_at(const Call& call, int64_t row, int64_t column, int64_t max_rows) const {
    return {row, column, std::min(max_rows, call.extents[row_axis_] - row),
            std::min(interpreter_.chunk_columns(), call.extents[column_axis_] - column)};
  }

  /// Whether the kernel is like a pool: each element of a chunk has an output of its own, which has few terms.
  bool reduces_windows() const {
    int64_t terms = 1;
    for (const int axis : outer_reduced_axes_) terms *= typical_extent(kernel_, axis);
    return !is_reduced(row_axis_) && !is_reduced(column_axis_) && terms <= kChunksPerPartial;
  }

  /// Finishes one chunk of outputs after another, so that each stays in the cache until it has all of its terms.
  void reduce_windows(const Call& call) const {
    const int64_t max_rows = interpreter_.chunk_rows(call.extents[column_axis_]);
    for (int64_t row = 0; row < call.extents[row_axis_]; row += max_rows) {
      for (int64_t column = 0; column < call.extents[column_axis_]; column += interpreter_.chunk_columns()) {
        reduce_windows_of_chunk(call, chunk_at(call, row, column, max_rows));
      }
    }
  }

  void reduce_windows_of_chunk(const Call& call, const Rectangle& chunk) const {
    const Block output = interpreter_.block_of(call, output_, chunk);
    const bool accumulates = call.cursors[output_].accumulate;
    const bool totals_in_output = output.column_stride == 1 && !accumulates;
    const Block total =
        totals_in_output ? output : Block{partial_in(call), chunk.columns, 1, chunk.rows, chunk.columns};

    bool is_first_term = true;
    strides_.for_each_point(call, outer_reduced_axes_, [&] {
      interpreter_.begin_plane(call);
      const Source terms = interpreter_.run_chunk(call, chunk);
      if (is_first_term) {
        write_block(simd_, total, terms);
      } else {
        combine_block(simd_, combine_, total, terms);
      }
      is_first_term = false;
    });

    if (accumulates) {
      combine_block(simd_, combine_, output, {total.data, total.row_stride});
    } else if (!totals_in_output) {
      write_block(simd_, output, {total.data, total.row_stride});
    }
  }

  /// Sets each output to the result of reducing no terms.
  void reset_output(const Call& call) const {
    const auto identity = static_cast<float>(identity_of(combine_));
    const int inner_axis = kept_axes_.empty() ? kNoAxis : kept_axes_.back();
    const std::span<const int> outer_axes = std::span(kept_axes_).first(kept_axes_.empty() ? 0 : kept_axes_.size() - 1);
    strides_.for_each_point(call, outer_axes, [&] {
      float* const line = call.cursors[output_].floats();
      for (int64_t i = 0; i < call.extents[inner_axis]; ++i) line[i * strides_(output_, inner_axis)] = identity;
    });
  }

  /// Combines the terms of one plane into the outputs.
  void reduce_plane(const Call& call) const {
    const int64_t rows = call.extents[row_axis_];
    const int64_t columns = call.extents[column_axis_];
    const int64_t max_rows = interpreter_.chunk_rows(columns);
    float* const partial = partial_in(call);

    interpreter_.begin_plane(call);
    for (int64_t column = 0; column < columns; column += interpreter_.chunk_columns()) {
      for (int64_t row = 0; row < rows;) {
        Rectangle chunk = chunk_at(call, row, column, max_rows);
        Source terms = interpreter_.run_chunk(call, chunk);

        // If the rows are reduced, the chunks of the same size below this one go to the same outputs.
        const int64_t chunks = is_reduced(row_axis_) ? std::min(kChunksPerPartial, (rows - row) / chunk.rows) : 1;
        if (chunks > 1) {
          const Block total = {partial, chunk.columns, 1, chunk.rows, chunk.columns};
          write_block(simd_, total, terms);
          for (int64_t i = 1; i < chunks; ++i) {
            chunk.row += chunk.rows;
            combine_block(simd_, combine_, total, interpreter_.run_chunk(call, chunk));
          }
          terms = {partial, chunk.columns};
        }

        combine_into_output(interpreter_.block_of(call, output_, chunk), terms, partial + kRegisterFloats);
        row += chunks * chunk.rows;
      }
    }
  }

  /// Combines a chunk of terms into `output`, which has a stride of 0 along each axis that is reduced. `reduced` is a
  /// register for the intermediate result.
  void combine_into_output(Block output, Source terms, float* reduced) const {
    if (output.column_stride == 0) {
      // Reduce each row to one value. If all rows go to one output and have no gaps, they are one long row.
      const bool is_one_row = output.row_stride == 0 && terms.row_stride == output.columns;
      const int64_t rows = is_one_row ? 1 : output.rows;
      const int64_t columns = is_one_row ? output.rows * output.columns : output.columns;
      simd_.reduce_rows(combine_, reduced, terms, rows, columns, /*resume=*/false);

      // Those values lie side by side, so they meet the outputs as one row.
      output = {.data = output.data, .row_stride = 0, .column_stride = output.row_stride, .rows = 1, .columns = rows};
      terms = {reduced};
    } else if (output.row_stride == 0 && output.rows > 1) {
      // Reduce each column to one value, by combining the later rows into a copy of the first.
      std::copy_n(terms.data, output.columns, reduced);
      const Source later_rows = {terms.data + terms.row_stride, terms.row_stride};
      combine_block(simd_, combine_, {reduced, 0, 1, output.rows - 1, output.columns}, later_rows);

      output.rows = 1;
      terms = {reduced};
    }
    combine_block(simd_, combine_, output, terms);
  }

  const Kernel& kernel_;
  const Primitives& simd_;
  Opcode combine_;
  /// The output's number among the views.
  int output_;
  /// The axes of the plane that chunks are cut from, and all the others.
  int row_axis_;
  int column_axis_;
  std::vector<int> outer_axes_;
  /// Every axis that is not reduced.
  std::vector<int> kept_axes_;
  /// The outer axes of each kind.
  std::vector<int> outer_kept_axes_;
  std::vector<int> outer_reduced_axes_;
  Strides strides_;
  VectorInterpreter interpreter_;
};

}  // namespace

std::unique_ptr<Routine> make_reduce_routine(const Kernel& kernel, const Primitives& simd) {
  return std::make_unique<ReduceRoutine>(kernel, simd);
}

}  // namespace lazuli::cpu
