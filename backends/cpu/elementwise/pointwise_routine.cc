// Map and row kernels. The vector interpreter takes a plane of two axes, and this routine loops over the others. Where
// that would take several passes, an accumulator loop takes the plane if it can, except for the columns that do not
// fill a vector.
#include <utility>

#include "lazuli/backends/cpu/elementwise/accumulator_loop.h"
#include "lazuli/backends/cpu/elementwise/interpreter.h"
#include "lazuli/backends/cpu/elementwise/routines.h"

namespace lazuli::cpu {
namespace {

/// The width of a map's rows if they follow each other without gaps in every view, and otherwise 0. Axes like these are
/// left unmerged in the update of a table.
int64_t width_of_joinable_rows(const Kernel& kernel, int row_axis, int column_axis) {
  if (kernel.kind != KernelKind::kMap || row_axis == kNoAxis) return 0;
  const Strides strides(kernel);
  const int64_t width = kernel.extents[column_axis];
  for (int view = 0; view < strides.views(); ++view) {
    if (strides(view, row_axis) != width * strides(view, column_axis)) return 0;
  }
  return width;
}

class PointwiseRoutine final : public Routine {
 public:
  PointwiseRoutine(const Kernel& kernel, const Primitives& simd)
      : row_axis_(choose_row_axis(kernel)),
        column_axis_(last_axis_of(kernel)),
        outer_axes_(other_axes(kernel, {row_axis_, column_axis_})),
        strides_(kernel),
        interpreter_(kernel, simd, row_axis_, column_axis_),
        lanes_(simd.lanes),
        joinable_width_(width_of_joinable_rows(kernel, row_axis_, column_axis_)) {
    const bool is_one_pass = interpreter_.is_one_loop() && kernel.outputs.size() == 1 && !kernel.outputs[0].accumulate;
    const int64_t columns =
        typical_extent(kernel, column_axis_) * (joinable_width_ > 0 ? typical_extent(kernel, row_axis_) : 1);
    if (!is_one_pass) loop_ = AccumulatorLoop::create(kernel, simd, row_axis_, column_axis_, columns);
  }

  int64_t scratch_bytes() const override {
    return std::max(interpreter_.scratch_bytes(), loop_ ? loop_->scratch_bytes() : 0);
  }
  double cycles_per_point() const override { return interpreter_.cycles_per_point(); }

  void run(const Call& call) const override {
    int64_t rows = call.extents[row_axis_];
    int64_t columns = call.extents[column_axis_];
    if (loop_ && columns == joinable_width_) columns *= std::exchange(rows, 1);

    const int64_t looped = loop_ && !call.streams_output ? columns - columns % lanes_ : 0;
    strides_.for_each_point(call, outer_axes_, [&] {
      if (looped > 0) loop_->run(call, rows, looped);
      interpreter_.run_area(call, {.column = looped, .rows = rows, .columns = columns - looped});
    });
  }

 private:
  int row_axis_;
  int column_axis_;
  std::vector<int> outer_axes_;
  Strides strides_;
  VectorInterpreter interpreter_;
  std::optional<AccumulatorLoop> loop_;
  int64_t lanes_;
  int64_t joinable_width_;
};

}  // namespace

std::unique_ptr<Routine> make_pointwise_routine(const Kernel& kernel, const Primitives& simd) {
  return std::make_unique<PointwiseRoutine>(kernel, simd);
}

}  // namespace lazuli::cpu
