// Gather and scatter kernels.
#include "lazuli/backends/cpu/routine.h"

namespace lazuli::cpu {
namespace {

class IndexingRoutine final : public Routine {
 public:
  explicit IndexingRoutine(const Kernel& kernel)
      : kernel_(kernel),
        inner_axis_(kernel.rank() > 0 ? kernel.rank() - 1 : kNoAxis),
        outer_axes_(other_axes(kernel, {inner_axis_})),
        strides_(kernel) {}

  double cycles_per_point() const override { return 2; }

  void run(const Call& call) const override {
    strides_.for_each_point(call, outer_axes_, [&] { run_line(call); });
  }

 private:
  void run_line(const Call& call) const {
    const bool accumulate = call.cursors[2].accumulate;
    const float fill = lane_bits(kernel_.fill, kernel_.outputs[0].dtype);
    const int32_t* indices = call.cursors[0].ints();
    const float* source = call.cursors[1].floats();
    float* output = call.cursors[2].floats();
    for (int64_t i = 0; i < call.extents[inner_axis_]; ++i) {
      const int64_t index = indices[i * strides_(0, inner_axis_)];
      const bool present = index >= 0 && index < kernel_.index_limit;
      const int64_t from = i * strides_(1, inner_axis_);
      const int64_t to = i * strides_(2, inner_axis_);
      if (kernel_.kind == KernelKind::kGather) {
        const float value = present ? source[from + index * kernel_.index_step] : fill;
        output[to] = accumulate ? output[to] + value : value;
      } else if (present) {
        output[to + index * kernel_.index_step] += source[from];
      }
    }
  }

  const Kernel& kernel_;
  int inner_axis_;
  std::vector<int> outer_axes_;
  Strides strides_;
};

}  // namespace

std::unique_ptr<Routine> make_indexing_routine(const Kernel& kernel) {
  return std::make_unique<IndexingRoutine>(kernel);
}

}  // namespace lazuli::cpu
