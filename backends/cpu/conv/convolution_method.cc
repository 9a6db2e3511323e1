#include "lazuli/backends/cpu/conv/convolution_method.h"

#include <algorithm>

#include "lazuli/backends/cpu/conv/routines.h"
#include "lazuli/backends/cpu/elementwise/routines.h"
#include "lazuli/backends/cpu/gemm/matmul_routine.h"
#include "lazuli/device/kernel/convolution.h"

namespace lazuli::cpu {
namespace {

/// With fewer channels, Winograd's transforms take longer than they save in the matmuls.
constexpr int64_t kMinWinogradChannels = 16;
/// With more, reading the transformed filter for a small image takes longer than the matmuls save.
constexpr int64_t kMaxWinogradChannelPairs = int64_t{512} * 512;
/// Along each axis. With fewer output positions, too much of the last patch is wasted.
constexpr int64_t kMinWinogradOutputSize = 4;

bool suits_winograd(const Kernel& kernel) {
  const lz_convolution& geometry = *kernel.convolution;
  const auto axis_suits = [](const lz_spatial_axis& axis) {
    const bool is_plain = axis.stride == 1 && axis.dilation == 1;
    return is_plain && axis.kernel_size == 3 && axis.output_size >= kMinWinogradOutputSize;
  };
  if (geometry.spatial_rank != 2 || geometry.groups != 1 || !std::ranges::all_of(spatial_axes(geometry), axis_suits)) {
    return false;
  }

  if (std::min(geometry.input_channels, geometry.output_channels) < kMinWinogradChannels) return false;
  if (geometry.input_channels * geometry.output_channels > kMaxWinogradChannelPairs) return false;

  // The transforms run their vectors along the channels of the tensors that they read.
  const ConvolutionAxes axes(geometry);
  const ConvolutionTensors<int> views = convolution_view_numbers(kernel);
  const Strides strides(kernel);
  const bool reads_output = kernel.kind == KernelKind::kConvolutionBackwardFilter;
  if (reads_output && strides(views.output, axes.output_channel) != 1) return false;
  return strides(views.input, axes.input_channel) == 1 && strides(views.filter, axes.output_channel) > 0;
}

bool suits_depthwise(const Kernel& kernel, int64_t lanes) {
  const lz_convolution& geometry = *kernel.convolution;
  if (!is_depthwise(geometry)) return false;

  // Vectors run along the groups.
  const int group_axis = ConvolutionAxes(geometry).group;
  const auto has_adjacent_groups = [&](const View& view) { return view.strides[group_axis] == 1; };
  if (kernel.kind == KernelKind::kConvolution) return has_adjacent_groups(kernel.inputs[0]);

  // The gradient of a filter with one position is one very long sum, which a reduce kernel adds up more accurately.
  const Shape kernel_sizes(along_spatial_axes(geometry, &lz_spatial_axis::kernel_size));
  if (geometry.groups < lanes || kernel_sizes.elements() == 1) return false;
  return std::ranges::all_of(kernel.inputs, has_adjacent_groups) && has_adjacent_groups(kernel.outputs[0]);
}

}  // namespace

std::optional<ConvolutionMethod> choose_convolution_method(const Kernel& kernel, int64_t lanes) {
  const bool is_backward_data = kernel.kind == KernelKind::kConvolutionBackwardData;
  if (is_backward_data || is_padded(*kernel.convolution) || kernel.inputs[0].dtype != DType::kF32) return std::nullopt;

  if (suits_winograd(kernel)) return ConvolutionMethod::kWinograd;
  if (suits_depthwise(kernel, lanes)) return ConvolutionMethod::kDepthwise;
  return std::nullopt;
}

std::unique_ptr<Routine> make_convolution_routine(const Kernel& kernel, const Primitives& simd) {
  if (choose_convolution_method(kernel, simd.lanes) == ConvolutionMethod::kDepthwise) {
    if (kernel.kind == KernelKind::kConvolution) return make_depthwise_routine(kernel, simd);
    return make_product_sum_routine(kernel, simd, ConvolutionAxes(*kernel.convolution).group);
  }
  if (kernel.kind == KernelKind::kConvolution) return make_winograd_forward_routine(kernel, simd);
  return make_winograd_backward_filter_routine(kernel, simd);
}

}  // namespace lazuli::cpu
