#include "lazuli/backends/gpu/codegen/loop_nest.h"

#include <algorithm>
#include <map>
#include <utility>

namespace lazuli::gpu {
namespace {

/// Builds the loops of a convolution, one axis at a time.
class ConvolutionLoops {
 public:
  ConvolutionLoops(const lz_kernel& kernel, LoopNest& nest)
      : kernel_(kernel), geometry_(*kernel.convolution), old_views_(nest.views), nest_(nest) {
    nest.extents.clear();
    for (lz_view& view : nest.views) std::ranges::fill(view.strides, 0);
  }

  /// The domain stays as it is, and x, which is the first input, gets a bound for each padded axis.
  void build_forward() {
    for (int axis = 0; axis < kernel_.rank; ++axis) add_old_axis(axis);
    for (int i = 0; i < geometry_.spatial_rank; ++i) {
      const lz_spatial_axis& axis = geometry_.axes[i];
      add_bound(0, axis.input_size, -axis.padding,
                {{new_axes_[1 + i], axis.stride}, {new_axes_[kernel_position(i)], axis.dilation}});
    }
  }

  /// Each element of x has to gather its terms. With a stride s, write an input position as s * block + phase -
  /// padding. It meets only the kernel positions phase + s * tap, at the output positions block - tap * dilation. So
  /// the phases are further columns of one matmul, which multiplies no zeros between the outputs.
  void build_backward_data() {
    constexpr int kY = 0;
    constexpr int kW = 1;
    constexpr int kX = 2;
    nest_.views[kX].offset = lz_input_origin(&geometry_, &old_views_[kX]);
    add_old_axis(0);
    for (int i = 0; i < geometry_.spatial_rank; ++i) {
      const auto [input_size, kernel_size, output_size, stride, padding, dilation] = geometry_.axes[i];
      const int64_t x_step = lz_input_step(&geometry_, &old_views_[kX], i);
      const int64_t y_step = old_views_[kY].strides[1 + i];
      const int64_t w_step = old_views_[kW].strides[kernel_position(i)];
      const int64_t first_block = padding / stride;

      const int block = add_axis((input_size - 1 + padding) / stride - first_block + 1, {y_step, 0, stride * x_step});
      const int phase = add_axis(stride, {0, w_step, x_step});
      const int tap = add_axis(divide_up(kernel_size, stride), {-dilation * y_step, stride * w_step, 0});
      nest_.views[kY].offset += first_block * y_step;
      nest_.views[kX].offset -= padding % stride * x_step;

      add_bound(kY, output_size, first_block, {{block, 1}, {tap, -dilation}});
      add_bound(kW, kernel_size, 0, {{phase, 1}, {tap, stride}});
      add_bound(kX, input_size, -(padding % stride), {{block, stride}, {phase, 1}});
    }
    for (int axis = kernel_position(geometry_.spatial_rank); axis < kernel_.rank; ++axis) add_old_axis(axis);
  }

 private:
  static constexpr int kDropped = -1;

  int kernel_position(int spatial_axis) const { return 1 + geometry_.spatial_rank + spatial_axis; }

  /// An axis of one step is dropped, unless it has the batch.
  int add_axis(int64_t extent, const std::vector<int64_t>& strides) {
    const int axis = nest_.rank();
    if (extent == 1 && (axis != 0 || !nest_.batched)) return kDropped;
    nest_.extents.push_back(extent);
    for (size_t view = 0; view < strides.size(); ++view) nest_.views[view].strides[axis] = strides[view];
    return axis;
  }

  void add_old_axis(int axis) {
    std::vector<int64_t> strides(old_views_.size());
    std::ranges::transform(old_views_, strides.begin(), [&](const lz_view& view) { return view.strides[axis]; });
    new_axes_.push_back(add_axis(kernel_.extents[axis], strides));
  }

  /// A bound that always holds is left out.
  void add_bound(int view, int64_t size, int64_t offset, std::initializer_list<std::pair<int, int64_t>> steps) {
    Bound bound = {view, {.tensor = LZ_POSITIONS, .offset = offset}, size};
    int64_t lowest = offset;
    int64_t highest = offset;
    for (const auto& [axis, stride] : steps) {
      if (axis == kDropped) continue;
      bound.position.strides[axis] = stride;
      (stride < 0 ? lowest : highest) += stride * (nest_.extents[axis] - 1);
    }
    if (lowest < 0 || highest >= size) nest_.bounds.push_back(bound);
  }

  const lz_kernel& kernel_;
  const lz_convolution& geometry_;
  std::vector<lz_view> old_views_;
  LoopNest& nest_;
  std::vector<int> new_axes_;
};

}  // namespace

LoopNest::LoopNest(const lz_kernel& source)
    : kernel(&source),
      kind(source.convolution != nullptr ? KernelKind::kMatmul : kind_of(source)),
      batched(source.batched != 0),
      extents(source.extents, source.extents + source.rank),
      views(source.inputs, source.inputs + source.input_count),
      input_count(source.input_count) {
  views.insert(views.end(), source.outputs, source.outputs + source.output_count);
  if (source.convolution == nullptr) return;
  ConvolutionLoops loops(source, *this);
  leaves_out_products() ? loops.build_backward_data() : loops.build_forward();
}

LoopNest LoopNest::over_whole_tensor(int view) const {
  LoopNest whole = *this;
  whole.kind = KernelKind::kMap;
  whole.batched = false;
  whole.extents = {kernel->tensors[views[view].tensor].elements};
  whole.views = {{views[view].tensor, views[view].dtype, views[view].accumulate, /*offset=*/0, {1}}};
  whole.input_count = 0;
  whole.bounds.clear();
  return whole;
}

bool has_loop_nest(const lz_kernel& convolution) {
  if (convolution.kind != LZ_CONVOLUTION_BACKWARD_DATA) return true;
  const lz_convolution& geometry = *convolution.convolution;
  int rank = convolution.rank - (geometry.groups == 1 ? 1 : 0);
  for (const lz_spatial_axis& axis : std::span(geometry.axes).first(geometry.spatial_rank)) {
    if (axis.stride > 1 && axis.dilation > 1) return false;
    rank += axis.stride > 1 ? 1 : 0;
  }
  return rank <= LZ_MAX_AXES;
}

int LoopNest::indexed_view() const {
  if (kind == KernelKind::kScatter || kind == KernelKind::kSpmmTransposed) return output();
  const bool looks_up = kind == KernelKind::kGather || kind == KernelKind::kSpmm || kind == KernelKind::kSddmm;
  return looks_up ? 1 : -1;
}

Axes LoopNest::axes_where(absl::FunctionRef<bool(int axis)> wanted) const {
  Axes axes;
  for (int axis = 0; axis < rank(); ++axis) {
    if (wanted(axis)) axes.push_back(axis);
  }
  return axes;
}

Axes LoopNest::all_axes() const {
  return axes_where([](int) { return true; });
}

Axes LoopNest::kept_axes() const {
  return axes_where([&](int axis) { return moves(output(), axis); });
}

Axes LoopNest::reduced_axes() const {
  return axes_where([&](int axis) { return !moves(output(), axis); });
}

Count LoopNest::count(const Axes& axes) const {
  Count count = {.batched = batched && std::ranges::count(axes, 0) > 0, .varies = kernel->sizes_vary != 0};
  for (const int axis : axes) count.factor *= extents[axis];
  return count;
}

bool LoopNest::moves(int view, int axis) const {
  const auto moves_bound = [&](const Bound& bound) { return bound.view == view && bound.position.strides[axis] != 0; };
  return views[view].strides[axis] != 0 || std::ranges::any_of(bounds, moves_bound);
}

bool LoopNest::has_bound_along(int axis) const {
  return std::ranges::any_of(bounds, [&](const Bound& bound) { return bound.position.strides[axis] != 0; });
}

bool LoopNest::is_evenly_spaced(int view, const Axes& axes) const {
  const int64_t* const strides = views[view].strides;
  const auto has_gap = [&](int outer, int inner) { return strides[outer] != strides[inner] * extents[inner]; };
  return std::ranges::adjacent_find(axes, has_gap) == axes.end();
}

BytesPerBatch LoopNest::bytes_of(int view) const {
  const int number = views[view].tensor;
  if (number == LZ_POSITIONS || kernel->tensors[number].place != LZ_IN_MEMORY) return [](int64_t) { return 0.0; };

  // An index may lead to another element at every point, and a transposed SpMM writes all of its table.
  const lz_tensor& tensor = kernel->tensors[number];
  const Count whole = {tensor.elements, tensor.batched != 0};
  const bool is_whole = kind == KernelKind::kSpmmTransposed && view == output();
  const Count reached =
      is_whole ? whole : count(axes_where([&](int axis) { return view == indexed_view() || moves(view, axis); }));
  const auto element_bytes = static_cast<double>(lz_size_of(tensor.dtype) * (views[view].accumulate != 0 ? 2 : 1));
  return [=](int64_t batch) { return static_cast<double>(std::min(reached(batch), whole(batch))) * element_bytes; };
}

BytesPerBatch bytes_moved_by(std::span<const LoopNest> nests, bool with_inputs, bool with_outputs) {
  struct Accesses {
    std::vector<BytesPerBatch> views;
    /// The most that they can move together.
    Count bytes;
  };
  std::map<std::pair<int, bool>, Accesses> by_tensor_and_writing;
  for (const LoopNest& nest : nests) {
    for (int view = 0; view < nest.view_count(); ++view) {
      const int number = nest.views[view].tensor;
      const bool writes = view >= nest.output();
      const bool is_own_result = !writes && by_tensor_and_writing.contains({number, true});
      if (number == LZ_POSITIONS || is_own_result || !(writes ? with_outputs : with_inputs)) continue;

      const lz_tensor& tensor = nest.kernel->tensors[number];
      const int64_t passes = nest.views[view].accumulate != 0 ? 2 : 1;
      Accesses& accesses = by_tensor_and_writing[{number, writes}];
      accesses.views.push_back(nest.bytes_of(view));
      accesses.bytes = {tensor.elements * lz_size_of(tensor.dtype) * passes, tensor.batched != 0};
    }
  }

  return [all = std::move(by_tensor_and_writing)](int64_t batch) {
    double total = 0;
    for (const auto& [key, accesses] : all) {
      double bytes = 0;
      for (const BytesPerBatch& view : accesses.views) bytes += view(batch);
      total += std::min(bytes, static_cast<double>(accesses.bytes(batch)));
    }
    return total;
  };
}

}  // namespace lazuli::gpu
