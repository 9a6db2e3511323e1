// A copy that transposes: its input and its output have their adjacent elements along different axes. The domain is
// halved until a plane of those two axes fits the first-level cache, and a box of all axes the second. So each cache
// line is used up before it leaves, and a plane with few rows, such as a filter's, has rows long enough to prefetch.
#include <algorithm>
#include <cstdlib>

#include "lazuli/backends/cpu/elementwise/routines.h"
#include "lazuli/base/host_memory.h"

namespace lazuli::cpu {
namespace {

int axis_of_adjacent_elements(const View& view) {
  const auto found = std::ranges::find(view.strides, 1);
  return found == view.strides.end() ? kNoAxis : static_cast<int>(found - view.strides.begin());
}

/// If the output's rows are shorter than a cache line, and far apart, this is the axis that continues them.
int axis_after_short_rows(const Kernel& kernel, int row_axis, int column_axis) {
  const int64_t columns = kernel.extents[column_axis];
  if (columns >= kMaxLanes) return kNoAxis;
  for (const int axis : other_axes(kernel, {row_axis, column_axis})) {
    if (kernel.outputs[0].strides[axis] == columns) return axis;
  }
  return kNoAxis;
}

class TransposeRoutine final : public Routine {
 public:
  TransposeRoutine(const Kernel& kernel, const Primitives& simd)
      : simd_(simd),
        strides_(kernel),
        row_axis_(axis_of_adjacent_elements(kernel.inputs[0])),
        column_axis_(axis_of_adjacent_elements(kernel.outputs[0])),
        outer_axes_(other_axes(kernel, {row_axis_, column_axis_})),
        all_axes_(other_axes(kernel, {})),
        run_axis_(axis_after_short_rows(kernel, row_axis_, column_axis_)) {
    std::erase(outer_axes_, run_axis_);
  }

  int64_t scratch_bytes() const override {
    return run_axis_ == kNoAxis ? 0 : (kMaxBoxElements + kMaxPlaneElements) * int64_t{sizeof(float)};
  }
  double cycles_per_point() const override { return 0.7; }

  void run(const Call& call) const override {
    Call box = call;
    copy(box);
  }

 private:
  static constexpr int kInput = 0;
  static constexpr int kOutput = 1;
  static constexpr int64_t kMaxPlaneElements = 5 << 10;
  static constexpr int64_t kMaxBoxElements = 80 << 10;

  void copy_plane(const Call& box, float* out, int64_t out_row_stride) const {
    simd_.transpose(out, out_row_stride, {box.cursors[kInput].floats(), strides_(kInput, column_axis_)},
                    box.extents[row_axis_], box.extents[column_axis_]);
  }

  void copy_directly(const Call& box) const {
    strides_.for_each_point(box, std::span(&run_axis_, 1),
                            [&] { copy_plane(box, box.cursors[kOutput].floats(), strides_(kOutput, row_axis_)); });
  }

  /// Collects the planes along run_axis_ in scratch memory, and writes their rows together. Rows that are far apart
  /// share few cache sets, so a line that one plane had begun would be gone before the next could finish it.
  void copy_in_runs(const Call& box) const {
    const int64_t columns = box.extents[column_axis_];
    const int64_t run = box.extents[run_axis_] * columns;
    const int64_t pitch = run + columns;
    auto* const runs = reinterpret_cast<float*>(box.scratch);
    float* next = runs;
    strides_.for_each_point(box, std::span(&run_axis_, 1), [&] {
      copy_plane(box, next, pitch);
      next += columns;
    });
    simd_.copy_rows(box.cursors[kOutput].floats(), strides_(kOutput, row_axis_), {runs, pitch}, box.extents[row_axis_],
                    run);
  }

  void copy(Call& box) const {
    const int64_t plane_elements = box.extents[row_axis_] * box.extents[column_axis_];
    if (plane_elements <= kMaxPlaneElements && box.count_points(all_axes_) <= kMaxBoxElements) {
      const bool has_runs = box.extents[column_axis_] == strides_(kOutput, run_axis_);
      return strides_.for_each_point(box, outer_axes_, [&] { has_runs ? copy_in_runs(box) : copy_directly(box); });
    }

    // Cut the axis that reaches furthest in the view where it reaches less far.
    const int axis = std::ranges::max(all_axes_, {}, [&](int each) {
      const int64_t step = std::min(std::abs(strides_(kInput, each)), strides_(kOutput, each));
      return (box.extents[each] - 1) * std::max<int64_t>(step, 1);
    });
    const int64_t extent = box.extents[axis];
    const int64_t half = extent > 2 * kMaxLanes ? round_up(extent / 2, kMaxLanes) : extent / 2;

    box.extents[axis] = half;
    copy(box);
    box.extents[axis] = extent - half;
    strides_.move(box, axis, half);
    copy(box);
    strides_.move(box, axis, -half);
    box.extents[axis] = extent;
  }

  const Primitives& simd_;
  Strides strides_;
  /// Those of the output.
  int row_axis_;
  int column_axis_;
  std::vector<int> outer_axes_;
  std::vector<int> all_axes_;
  /// See axis_after_short_rows. It is not among the outer axes.
  int run_axis_;
};

}  // namespace

bool is_transpose(const Kernel& kernel) {
  const bool copies = kernel.kind == KernelKind::kMap && kernel.formula.size() == 1 && kernel.inputs.size() == 1 &&
                      kernel.outputs.size() == 1;
  if (!copies || kernel.inputs[0].tensor == kPositions || kernel.outputs[0].accumulate) return false;

  const int rows = axis_of_adjacent_elements(kernel.inputs[0]);
  const int columns = axis_of_adjacent_elements(kernel.outputs[0]);
  if (size_of(kernel.inputs[0].dtype) != sizeof(float) || rows == kNoAxis || columns == kNoAxis) return false;

  // Tiny matrices would each cost a call.
  constexpr int64_t kMinElements = 64;
  return rows != columns && kernel.extents[rows] * kernel.extents[columns] >= kMinElements;
}

std::unique_ptr<Routine> make_transpose_routine(const Kernel& kernel, const Primitives& simd) {
  return std::make_unique<TransposeRoutine>(kernel, simd);
}

}  // namespace lazuli::cpu
