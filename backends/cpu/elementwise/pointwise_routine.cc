// Map and row kernels. The vector interpreter takes a plane of two axes, and this routine loops over the others.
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
        interpreter_(kernel, simd, row_axis_, column_axis_) {}

  int64_t scratch_bytes() const override { return interpreter_.scratch_bytes(); }
  double cycles_per_point() const override { return interpreter_.cycles_per_point(); }

  void run(const Call& call) const override {
    const Rectangle plane = {.rows = call.extents[row_axis_], .columns = call.extents[column_axis_]};
    strides_.for_each_point(call, outer_axes_, [&] { interpreter_.run_area(call, plane); });
  }

 private:
  int row_axis_;
  int column_axis_;
  std::vector<int> outer_axes_;
  Strides strides_;
  VectorInterpreter interpreter_;
};

}  // namespace

std::unique_ptr<Routine> make_pointwise_routine(const Kernel& kernel, const Primitives& simd) {
  return std::make_unique<PointwiseRoutine>(kernel, simd);
}

}  // namespace lazuli::cpu
