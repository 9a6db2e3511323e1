// Pools, and the gradient of a max pool. The last axis is the channels, and the axes along which the pooled tensor
// stands still are those of a window.
#include <algorithm>
#include <utility>
#include <vector>

#include "lazuli/backends/cpu/conv/routines.h"

namespace lazuli::cpu {
namespace {

/// A larger window is a long reduction, which the general routine adds up more accurately.
constexpr int64_t kMaxWindowElements = 64;

/// The view that has one element for each window.
const View& pooled_view(const Kernel& kernel) {
  return kernel.kind == KernelKind::kMaxPoolBackward ? kernel.inputs[1] : kernel.outputs[0];
}

class PoolRoutine final : public Routine {
 public:
  PoolRoutine(const Kernel& kernel, const Primitives& simd)
      : kernel_(kernel), simd_(simd), strides_(kernel), offsets_(strides_.views(), {0}) {
    for (const int axis : other_axes(kernel, {last_axis_of(kernel)})) {
      if (pooled_view(kernel).strides[axis] != 0) {
        outer_axes_.push_back(axis);
      } else {
        add_window_axis(axis);
      }
    }
    if (outer_axes_.empty()) return;
    line_axis_ = outer_axes_.back();
    outer_axes_.pop_back();
  }

  double cycles_per_point() const override { return 2.0 / static_cast<double>(simd_.lanes); }

  std::optional<Grain> grain(int axis) const override {
    return axis == line_axis_ || std::ranges::count(outer_axes_, axis) > 0 ? Grain() : kUncut;
  }

  void run(const Call& call) const override {
    const PoolSizes sizes = {call.extents[line_axis_], std::ssize(offsets_[0]), call.extents[last_axis_of(kernel_)]};
    const auto line = [&](int view) {
      return WindowLine{call.cursors[view].floats(), strides_(view, line_axis_), offsets_[view].data()};
    };
    strides_.for_each_point(call, outer_axes_, [&] {
      if (kernel_.kind == KernelKind::kReduce) return simd_.pool(kernel_.combine, sizes, line(0), line(1));
      simd_.max_pool_backward(sizes, line(0), line(1), line(2), line(3));
    });
  }

 private:
  /// The elements of a window stay in row-major order.
  void add_window_axis(int axis) {
    for (int view = 0; view < strides_.views(); ++view) {
      for (const int64_t earlier : std::exchange(offsets_[view], {})) {
        for (int64_t i = 0; i < kernel_.extents[axis]; ++i)
          offsets_[view].push_back(earlier + i * strides_(view, axis));
      }
    }
  }

  const Kernel& kernel_;
  const Primitives& simd_;
  Strides strides_;
  /// For each view, where the elements of a window lie.
  std::vector<std::vector<int64_t>> offsets_;
  /// The windows along this axis are taken in one call.
  int line_axis_ = kNoAxis;
  std::vector<int> outer_axes_;
};

}  // namespace

bool is_pool(const Kernel& kernel, int64_t lanes) {
  const bool reduces_loads =
      kernel.kind == KernelKind::kReduce && kernel.formula.size() == 1 && kernel.inputs.size() == 1;
  if ((!reduces_loads && kernel.kind != KernelKind::kMaxPoolBackward) || kernel.rank() < 2) return false;

  const auto has_adjacent_floats = [](const View& view) {
    return view.dtype == DType::kF32 && view.strides.back() == 1 && !view.accumulate;
  };
  if (!std::ranges::all_of(kernel.inputs, has_adjacent_floats) || !has_adjacent_floats(kernel.outputs[0])) return false;

  const View& pooled = pooled_view(kernel);
  if (kernel.extent(kernel.rank() - 1, 1) < lanes || (kernel.batched && pooled.strides[0] == 0)) return false;

  int64_t elements = 1;
  for (int axis = 0; axis < kernel.rank(); ++axis) elements *= pooled.strides[axis] == 0 ? kernel.extents[axis] : 1;
  return elements > 0 && elements <= kMaxWindowElements;
}

std::unique_ptr<Routine> make_pool_routine(const Kernel& kernel, const Primitives& simd) {
  return std::make_unique<PoolRoutine>(kernel, simd);
}

}  // namespace lazuli::cpu
