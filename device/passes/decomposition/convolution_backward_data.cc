// Near the edges, a sub-grid's window reaches beyond dy, as dy[p - 1] does for p = 0, so dy gets a border of zeros.
// Those points are no terms of the sum, and a filter that is infinite or NaN must not be multiplied by them. Most of
// this file is the different ways of seeing to that.
#include "lazuli/device/passes/decomposition/convolution_backward_data.h"

#include <algorithm>
#include <numeric>
#include <utility>
#include <vector>

#include "lazuli/base/host_memory.h"
#include "lazuli/device/tensor/shape_rules.h"

namespace lazuli {
namespace {

/// A sub-grid along one spatial axis. For p < positions, it computes
///
///     dx[first_dx + p * stride] = Σ dy[first_dy + p + j * dy_step] * w[first_w - j * w_step]   over j < kernel_size.
struct SubGridAxis {
  int64_t positions;
  int64_t kernel_size;
  int64_t first_dx;
  int64_t first_dy;  ///< It is negative if the first window starts in the border.
  int64_t dy_step;
  int64_t first_w;
  int64_t w_step;

  /// How many positions of dy all the windows cover.
  int64_t dy_span() const { return positions + (kernel_size - 1) * dy_step; }
};

/// One entry for each spatial axis.
using SubGrid = std::vector<SubGridAxis>;

/// The sub-grids that have at least one input position and one kernel position.
std::vector<SubGridAxis> sub_grids_along(const lz_spatial_axis& axis) {
  // Kernel positions that are w_step apart meet the same input positions, from output positions that are dy_step apart.
  const int64_t common = std::gcd(axis.stride, axis.dilation);
  const int64_t w_step = axis.stride / common;
  const int64_t dy_step = axis.dilation / common;

  std::vector<SubGridAxis> sub_grids;
  for (int64_t lowest_w = 0; lowest_w < std::min(axis.kernel_size, w_step); ++lowest_w) {
    // This kernel position takes output position o to input position o * stride + shift.
    const int64_t shift = lowest_w * axis.dilation - axis.padding;
    const int64_t first_dx = (shift % axis.stride + axis.stride) % axis.stride;
    if (first_dx >= axis.input_size) continue;

    // A window runs forwards through dy, so it starts at the highest kernel position and ends at the lowest.
    const int64_t kernel_size = divide_up(axis.kernel_size - lowest_w, w_step);
    const int64_t dy_at_lowest_w = (first_dx - shift) / axis.stride;
    sub_grids.push_back({.positions = divide_up(axis.input_size - first_dx, axis.stride),
                         .kernel_size = kernel_size,
                         .first_dx = first_dx,
                         .first_dy = dy_at_lowest_w - (kernel_size - 1) * dy_step,
                         .dy_step = dy_step,
                         .first_w = lowest_w + (kernel_size - 1) * w_step,
                         .w_step = w_step});
  }
  return sub_grids;
}

class BackwardData {
 public:
  BackwardData(Recording& recording, const lz_convolution& geometry, const ConvolutionTensors<Operand>& tensors)
      : recording_(recording),
        recorder_(recording.recorder()),
        geometry_(geometry),
        axes_(geometry),
        w_(tensors.filter) {
    for (const lz_spatial_axis& axis : spatial_axes(geometry)) add_spatial_axis(axis);
    dy_ = with_zero_padding(recorder_, tensors.output, border_before_, border_after_);
    has_border_ = dy_.shape() != tensors.output.shape();
  }

  void record(const Operand& dx, std::optional<int> nonfinite_filter_flag) {
    const Limits& limits = recording_.limits();
    if (!has_border_ || sub_grids_.empty()) {
      record_convolutions(dx);
    } else if (limits.skips_guarded_kernels && nonfinite_filter_flag) {
      record_with_fallback(dx, {.tensor = *nonfinite_filter_flag, .type = {.dtype = DType::kI32}});
    } else if (is_depthwise(geometry_) || !limits.has(KernelKind::kMatmul)) {
      record_term_by_term(dx, /*guard=*/std::nullopt);
    } else {
      record_through_columns(dx);
    }
  }

 private:
  /// Combines each sub-grid so far with each along `axis`, and makes the border as wide as those need.
  void add_spatial_axis(const lz_spatial_axis& axis) {
    const std::vector<SubGridAxis> along_axis = sub_grids_along(axis);

    int64_t before = 0;
    int64_t after = 0;
    int64_t positions = 0;
    for (const SubGridAxis& each : along_axis) {
      before = std::max(before, -each.first_dy);
      after = std::max(after, each.first_dy + each.dy_span() - axis.output_size);
      positions += each.positions;
    }
    border_before_.push_back(before);
    border_after_.push_back(after);
    if (positions < axis.input_size) covers_dx_ = false;

    for (const SubGrid& earlier : std::exchange(sub_grids_, {})) {
      for (const SubGridAxis& each : along_axis) sub_grids_.emplace_back(earlier).push_back(each);
    }
  }

  /// `dx`, with zeros at the positions that belong to no sub-grid.
  Operand prepared(const Operand& dx) { return covers_dx_ ? dx : recorder_.cleared(dx); }

  /// The forward convolution that computes one sub-grid of `dx`. Its input is dy, so the channels change their roles.
  Kernel convolution_for(const SubGrid& sub_grid, const Operand& dx) const {
    lz_convolution forward = geometry_;
    std::swap(forward.input_channels, forward.output_channels);

    const Sizes dy_steps = dense_strides(dy_.shape());
    const Sizes w_steps = dense_strides(w_.shape());
    const Sizes dx_steps = dense_strides(dx.shape());
    View input = strided_view(dy_, Sizes(axes_.count, 0));
    View filter = strided_view(w_, Sizes(axes_.count, 0));
    View output = strided_view(dx, Sizes(axes_.count, 0));
    input.strides[0] = dy_steps[0];
    output.strides[0] = dx_steps[0];

    for (int i = 0; i < geometry_.spatial_rank; ++i) {
      const SubGridAxis& along = sub_grid[i];
      forward.axes[i] = {.input_size = along.dy_span(),
                         .kernel_size = along.kernel_size,
                         .output_size = along.positions,
                         .stride = 1,
                         .padding = 0,
                         .dilation = along.dy_step};

      input.offset += (border_before_[i] + along.first_dy) * dy_steps[1 + i];
      input.strides[ConvolutionAxes::output_position(i)] = dy_steps[1 + i];
      input.strides[axes_.kernel_position(i)] = along.dy_step * dy_steps[1 + i];
      filter.offset += along.first_w * w_steps[i];
      filter.strides[axes_.kernel_position(i)] = -along.w_step * w_steps[i];
      output.offset += along.first_dx * dx_steps[1 + i];
      output.strides[ConvolutionAxes::output_position(i)] = geometry_.axes[i].stride * dx_steps[1 + i];
    }

    input.strides[axes_.group] = forward.input_channels;
    input.strides[axes_.input_channel] = 1;
    filter.strides[axes_.group] = forward.input_channels;
    filter.strides[axes_.input_channel] = 1;
    filter.strides[axes_.output_channel] = forward.groups * forward.input_channels;
    output.strides[axes_.group] = forward.output_channels;
    output.strides[axes_.output_channel] = 1;

    return make_convolution(ConvolutionRole::kOutput, forward, dx.shape()[0], {input, filter, output});
  }

  /// For each spatial axis, a view that gives the position in dy. The domain has `rank` axes, and starts with the
  /// images, the output positions and the kernel positions of the sub-grid's convolution.
  std::vector<View> dy_positions(const SubGrid& sub_grid, int rank) const {
    std::vector<View> positions;
    for (int i = 0; i < geometry_.spatial_rank; ++i) {
      View view = {.tensor = kPositions, .offset = sub_grid[i].first_dy, .strides = Sizes(rank, 0)};
      view.strides[ConvolutionAxes::output_position(i)] = 1;
      view.strides[axes_.kernel_position(i)] = sub_grid[i].dy_step;
      positions.push_back(view);
    }
    return positions;
  }

  /// `term`, or 0 if any of those positions lies in the border.
  Scalar unless_in_border(std::span<const Scalar> positions, Scalar term) const {
    for (int i = 0; i < geometry_.spatial_rank; ++i) {
      const auto size = static_cast<double>(geometry_.axes[i].output_size);
      term = where(both(0 <= positions[i], positions[i] < size), term, 0);
    }
    return term;
  }

  /// A convolution for each sub-grid. This is the fastest way, and right if there is no border or the filter is finite.
  void record_convolutions(const Operand& result) {
    const Operand dx = prepared(result);
    for (const SubGrid& sub_grid : sub_grids_) recording_.record(convolution_for(sub_grid, dx));
  }

  /// A reduce kernel for each sub-grid, which tests each term. With a `guard`, dx is needed only if that is set.
  void record_term_by_term(const Operand& result, const std::optional<Operand>& guard) {
    const Operand dx = prepared(result);
    for (const SubGrid& sub_grid : sub_grids_) {
      const Kernel convolution = convolution_for(sub_grid, dx);
      const Shape domain = domain_of(convolution);

      std::vector<View> inputs = dy_positions(sub_grid, domain.rank());
      const size_t first_factor = inputs.size();
      inputs.insert(inputs.end(), convolution.inputs.begin(), convolution.inputs.end());
      if (guard) inputs.push_back(broadcast_view(*guard, domain));

      recorder_.reduce(Opcode::kAdd, domain, inputs, convolution.outputs[0], [&](std::span<const Scalar> loads) {
        const Scalar term = unless_in_border(loads, loads[first_factor] * loads[first_factor + 1]);
        return guard ? where(loads.back(), term, 0) : term;
      });
      if (guard) recording_.last_kernel().guard = guard->tensor;
    }
  }

  /// Both ways, and then a choice. The back end skips the slow one as long as the flag is clear.
  void record_with_fallback(const Operand& dx, const Operand& nonfinite_filter_flag) {
    const Operand careful = recorder_.temporary(dx.type);
    const Operand fast = recorder_.temporary(dx.type);
    record_term_by_term(careful, nonfinite_filter_flag);
    record_convolutions(fast);

    const View flag = broadcast_view(nonfinite_filter_flag, dx.shape());
    recorder_.map(dx.shape(), {flag, dense_view(careful), dense_view(fast)}, dense_view(dx),
                  [](auto x) { return where(x[0], x[1], x[2]); });
  }

  /// Records columns[image, position in dy, kernel position, channel of dx] = Σ dy * w over the channels of dy.
  Operand record_columns() {
    const int64_t images = dy_.shape()[0];
    const int64_t groups = geometry_.groups;
    const int64_t dx_channels = geometry_.input_channels;
    const int64_t dy_channels = geometry_.output_channels;
    const int64_t dy_position_step = groups * dy_channels;
    const int64_t w_position_step = dx_channels * groups * dy_channels;
    const int64_t positions = dense_strides(dy_.shape())[0] / dy_position_step;
    const int64_t kernel_positions = w_.shape().elements() / w_position_step;

    Operand columns =
        recorder_.temporary({dy_.type.dtype, {images, positions, kernel_positions, groups * dx_channels}});
    const Sizes steps = dense_strides(columns.shape());
    recorder_.matmul({images, positions, kernel_positions, groups, dx_channels, dy_channels},
                     strided_view(dy_, {positions * dy_position_step, dy_position_step, 0, dy_channels, 0, 1}),
                     strided_view(w_, {0, 0, w_position_step, dy_channels, groups * dy_channels, 1}),
                     strided_view(columns, {steps[0], steps[1], steps[2], dx_channels, 1, 0}));
    return columns;
  }

  /// One matmul and then col2im, in which each element of dx adds up its own columns and leaves out the border. A BLAS
  /// would need a copy of the overlapping windows anyway, which is about as large as the columns.
  void record_through_columns(const Operand& result) {
    const Operand columns = record_columns();
    const Sizes column_steps = dense_strides(columns.shape());
    const int64_t dy_position_step = last_size(dy_.shape());
    const int64_t w_position_step = geometry_.input_channels * dy_position_step;
    // How far the columns move when dy and w move by whole positions. All three are counted in elements.
    const auto in_columns = [&](int64_t in_dy, int64_t in_w) {
      return in_dy / dy_position_step * column_steps[1] + in_w / w_position_step * column_steps[2];
    };

    const Operand dx = prepared(result);
    for (const SubGrid& sub_grid : sub_grids_) {
      const Kernel convolution = convolution_for(sub_grid, dx);
      const View& dy = convolution.inputs[0];
      const View& w = convolution.inputs[1];

      // The domain is the convolution's, with one axis for all channels of dx in place of its last three.
      Sizes domain = domain_of(convolution).sizes();
      domain.resize(axes_.group);
      domain.push_back(last_size(dx.shape()));
      View sums = convolution.outputs[0];
      sums.strides.resize(axes_.group);
      sums.strides.push_back(1);
      View terms = strided_view(columns, {}, in_columns(dy.offset, w.offset));
      for (int axis = 0; axis < axes_.group; ++axis)
        terms.strides.push_back(in_columns(dy.strides[axis], w.strides[axis]));
      terms.strides.push_back(1);

      std::vector<View> inputs = dy_positions(sub_grid, static_cast<int>(domain.size()));
      inputs.push_back(terms);
      recorder_.reduce(Opcode::kAdd, Shape(domain), inputs, sums,
                       [&](std::span<const Scalar> loads) { return unless_in_border(loads, loads.back()); });
    }
  }

  Recording& recording_;
  Recorder recorder_;
  const lz_convolution& geometry_;
  ConvolutionAxes axes_;

  Operand w_;
  /// With its border, which is this wide along each spatial axis.
  Operand dy_;
  Sizes border_before_;
  Sizes border_after_;
  bool has_border_ = false;

  std::vector<SubGrid> sub_grids_ = {{}};
  bool covers_dx_ = true;
};

}  // namespace

void record_backward_data(Recording& recording, const lz_convolution& geometry,
                          const ConvolutionTensors<Operand>& tensors, std::optional<int> nonfinite_filter_flag) {
  BackwardData(recording, geometry, tensors).record(tensors.input, nonfinite_filter_flag);
}

}  // namespace lazuli
