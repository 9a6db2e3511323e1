// Gather and scatter kernels.
#include "lazuli/backends/cpu/routine.h"

namespace lazuli::cpu {
namespace {

/// A float also serves for the bits of an i32.
template <typename T>
class IndexingRoutine final : public Routine {
 public:
  IndexingRoutine(const Kernel& kernel, T fill)
      : kernel_(kernel),
        fill_(fill),
        inner_axis_(kernel.rank() > 0 ? kernel.rank() - 1 : kNoAxis),
        outer_axes_(other_axes(kernel, {inner_axis_})),
        strides_(kernel) {}

  double cycles_per_point() const override { return 2; }

  void run(const Call& call) const override {
    strides_.for_each_point(call, outer_axes_, [&] { run_line(call); });
  }

 private:
  void run_line(const Call& call) const {
    const int64_t length = call.extents[inner_axis_];
    const int64_t index_stride = strides_(0, inner_axis_);
    if (index_stride == 0) return move_run(call, *call.cursors[0].ints(), 0, length);
    for (int64_t i = 0; i < length; ++i) move_run(call, call.cursors[0].ints()[i * index_stride], i, 1);
  }

  /// `count` points from `first` along the line, which have one index.
  void move_run(const Call& call, int64_t index, int64_t first, int64_t count) const {
    const bool present = index >= 0 && index < kernel_.index_limit;
    const bool gathers = kernel_.kind == KernelKind::kGather;
    if (!present && !gathers) return;
    const int64_t from_stride = present ? strides_(1, inner_axis_) : 0;
    const int64_t to_stride = strides_(2, inner_axis_);
    const int64_t shift = index * kernel_.index_step;
    const T* const from = present ? call.cursors[1].as<T>() + first * from_stride + (gathers ? shift : 0) : &fill_;
    T* const to = call.cursors[2].as<T>() + first * to_stride + (gathers ? 0 : shift);
    const bool accumulate = call.cursors[2].accumulate || !gathers;
    for (int64_t i = 0; i < count; ++i) {
      to[i * to_stride] = accumulate ? to[i * to_stride] + from[i * from_stride] : from[i * from_stride];
    }
  }

  const Kernel& kernel_;
  T fill_;
  int inner_axis_;
  std::vector<int> outer_axes_;
  Strides strides_;
};

}  // namespace

std::unique_ptr<Routine> make_indexing_routine(const Kernel& kernel) {
  if (kernel.uses(DType::kF64)) return std::make_unique<IndexingRoutine<double>>(kernel, kernel.fill);
  return std::make_unique<IndexingRoutine<float>>(kernel, lane_bits(kernel.fill, kernel.outputs[0].dtype));
}

}  // namespace lazuli::cpu
