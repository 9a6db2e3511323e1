// Map and row kernels. The vector interpreter takes a plane of two axes, and this routine loops over the others. Where
// that would take several passes, an accumulator loop takes the plane if it can, except for the columns that do not
// fill a vector.
#include "lazuli/backends/cpu/elementwise/accumulator_loop.h"
#include "lazuli/backends/cpu/elementwise/interpreter.h"
#include "lazuli/backends/cpu/elementwise/routines.h"

namespace lazuli::cpu {
namespace {

class PointwiseRoutine final : public Routine {
 public:
  PointwiseRoutine(const Kernel& kernel, const Primitives& simd)
      : row_axis_(choose_row_axis(kernel)),
        column_axis_(last_axis_of(kernel)),
        outer_axes_(other_axes(kernel, {row_axis_, column_axis_})),
        strides_(kernel),
        interpreter_(kernel, simd, row_axis_, column_axis_),
        lanes_(simd.lanes) {
    const bool is_one_pass = interpreter_.is_one_loop() && kernel.outputs.size() == 1 && !kernel.outputs[0].accumulate;
    if (!is_one_pass) loop_ = AccumulatorLoop::create(kernel, simd, row_axis_, column_axis_);
  }

  int64_t scratch_bytes() const override {
    return std::max(interpreter_.scratch_bytes(), loop_ ? loop_->scratch_bytes() : 0);
  }
  double cycles_per_point() const override { return interpreter_.cycles_per_point(); }

  void run(const Call& call) const override {
    const int64_t rows = call.extents[row_axis_];
    const int64_t columns = call.extents[column_axis_];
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
};

}  // namespace

std::unique_ptr<Routine> make_pointwise_routine(const Kernel& kernel, const Primitives& simd) {
  return std::make_unique<PointwiseRoutine>(kernel, simd);
}

}  // namespace lazuli::cpu
