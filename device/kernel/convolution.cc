#include "lazuli/device/kernel/convolution.h"

#include <algorithm>

#include "lazuli/device/kernel/recording.h"
#include "lazuli/device/tensor/shape_rules.h"

namespace lazuli {
namespace {

/// Records zeros in the border of `padded`, and maybe in its interior too.
void clear_border(Recorder& recorder, const Operand& padded, const Sizes& before, const Sizes& after) {
  const Shape& shape = padded.shape();
  const auto clear = [&](const Shape& part, int64_t offset) {
    recorder.map(part, {}, dense_view(padded, offset), [](auto) { return Scalar(0); });
  };

  // A kernel for each side pays where kernels are cheap to start, for a large image. If its pixels do not fill vectors,
  // the sides are slow to clear, and it has to be larger still.
  constexpr int64_t kMinChannels = 16;
  const int64_t min_elements = last_size(shape) >= kMinChannels ? 8 << 10 : 32 << 10;
  const bool is_large = without_axis(shape, 0).elements() >= min_elements;
  if (!is_large || !Recording::of(recorder).limits().tiles) return clear(shape, 0);

  const Sizes steps = dense_strides(shape);
  for (int i = 0; i < std::ssize(before); ++i) {
    const int axis = 1 + i;
    if (before[i] > 0) clear(with_size(shape, axis, before[i]), 0);
    if (after[i] > 0) clear(with_size(shape, axis, after[i]), (shape[axis] - after[i]) * steps[axis]);
  }
}

}  // namespace

KernelKind convolution_kind(ConvolutionRole result) {
  if (result == ConvolutionRole::kInput) return KernelKind::kConvolutionBackwardData;
  return result == ConvolutionRole::kFilter ? KernelKind::kConvolutionBackwardFilter : KernelKind::kConvolution;
}

ConvolutionRole result_role(const Kernel& kernel) {
  if (kernel.kind == KernelKind::kConvolutionBackwardData) return ConvolutionRole::kInput;
  return kernel.kind == KernelKind::kConvolutionBackwardFilter ? ConvolutionRole::kFilter : ConvolutionRole::kOutput;
}

std::array<ConvolutionRole, 2> operand_roles(ConvolutionRole result) {
  // In a gradient, the output stands in the place of the tensor that is computed.
  std::array roles = {ConvolutionRole::kInput, ConvolutionRole::kFilter};
  std::ranges::replace(roles, result, ConvolutionRole::kOutput);
  return roles;
}

Sizes along_spatial_axes(const lz_convolution& geometry, int64_t lz_spatial_axis::* field) {
  Sizes values;
  for (const lz_spatial_axis& axis : spatial_axes(geometry)) values.push_back(axis.*field);
  return values;
}

bool is_padded(const lz_convolution& geometry) {
  return std::ranges::any_of(spatial_axes(geometry), [](const lz_spatial_axis& axis) { return axis.padding > 0; });
}

bool is_depthwise(const lz_convolution& geometry) {
  return geometry.groups > 1 && geometry.input_channels == 1 && geometry.output_channels == 1;
}

ConvolutionTensors<Shape> convolution_shapes(const lz_convolution& geometry, int64_t images) {
  Sizes input = {images};
  Sizes filter;
  Sizes output = {images};
  for (const lz_spatial_axis& axis : spatial_axes(geometry)) {
    input.push_back(axis.input_size);
    filter.push_back(axis.kernel_size);
    output.push_back(axis.output_size);
  }

  input.push_back(geometry.groups * geometry.input_channels);
  filter.insert(filter.end(), {geometry.input_channels, geometry.groups * geometry.output_channels});
  output.push_back(geometry.groups * geometry.output_channels);
  return {Shape(input), Shape(filter), Shape(output)};
}

Kernel make_convolution(ConvolutionRole result, const lz_convolution& geometry,
                        const ConvolutionTensors<Operand>& tensors) {
  const ConvolutionAxes axes(geometry);
  const Sizes input_steps = dense_strides(tensors.input.shape());
  const Sizes filter_steps = dense_strides(tensors.filter.shape());
  const Sizes output_steps = dense_strides(tensors.output.shape());
  View input = strided_view(tensors.input, Sizes(axes.count, 0));
  View filter = strided_view(tensors.filter, Sizes(axes.count, 0));
  View output = strided_view(tensors.output, Sizes(axes.count, 0));

  input.strides[0] = input_steps[0];
  output.strides[0] = output_steps[0];

  for (int i = 0; i < geometry.spatial_rank; ++i) {
    const lz_spatial_axis& axis = geometry.axes[i];
    const int64_t input_step = input_steps[1 + i];
    input.offset -= axis.padding * input_step;
    input.strides[ConvolutionAxes::output_position(i)] = axis.stride * input_step;
    input.strides[axes.kernel_position(i)] = axis.dilation * input_step;
    filter.strides[axes.kernel_position(i)] = filter_steps[i];
    output.strides[ConvolutionAxes::output_position(i)] = output_steps[1 + i];
  }

  input.strides[axes.group] = geometry.input_channels;
  input.strides[axes.input_channel] = 1;
  filter.strides[axes.group] = geometry.output_channels;
  filter.strides[axes.input_channel] = geometry.groups * geometry.output_channels;
  filter.strides[axes.output_channel] = 1;
  output.strides[axes.group] = geometry.output_channels;
  output.strides[axes.output_channel] = 1;

  return make_convolution(result, geometry, tensors.input.shape()[0], {input, filter, output});
}

Kernel make_convolution(ConvolutionRole result, const lz_convolution& geometry, int64_t images,
                        const ConvolutionTensors<View>& views) {
  Sizes domain = {images};
  for (const lz_spatial_axis& axis : spatial_axes(geometry)) domain.push_back(axis.output_size);
  for (const lz_spatial_axis& axis : spatial_axes(geometry)) domain.push_back(axis.kernel_size);
  domain.insert(domain.end(), {geometry.groups, geometry.input_channels, geometry.output_channels});

  const auto [first, second] = operand_roles(result);
  Kernel kernel = make_contraction(convolution_kind(result), Shape(domain), views[first], views[second], views[result]);
  kernel.convolution = geometry;
  return kernel;
}

ConvolutionTensors<int> convolution_view_numbers(const Kernel& kernel) {
  const ConvolutionRole result = result_role(kernel);
  const auto [first, second] = operand_roles(result);

  ConvolutionTensors<int> numbers{};
  numbers[first] = 0;
  numbers[second] = 1;
  numbers[result] = static_cast<int>(kernel.inputs.size());
  return numbers;
}

Operand with_zero_padding(Recorder& recorder, const Operand& images, const Sizes& before, const Sizes& after) {
  Sizes sizes = images.shape().sizes();
  for (size_t i = 0; i < before.size(); ++i) sizes[1 + i] += before[i] + after[i];
  if (sizes == images.shape().sizes()) return images;

  Operand padded = recorder.temporary({images.type.dtype, Shape(sizes)});
  const Sizes steps = dense_strides(padded.shape());
  int64_t corner = 0;
  for (size_t i = 0; i < before.size(); ++i) corner += before[i] * steps[1 + i];

  clear_border(recorder, padded, before, after);
  // The copy is an ordinary map, so it usually fuses with whatever computes the images.
  recorder.copy(images.shape(), dense_view(images), dense_view(padded, corner));
  return padded;
}

}  // namespace lazuli
