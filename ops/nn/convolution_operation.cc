#include "lazuli/ops/nn/convolution_operation.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "lazuli/base/status.h"
#include "lazuli/device/kernel/recording.h"
#include "lazuli/device/tensor/shape_rules.h"
#include "lazuli/graph/operation.h"
#include "lazuli/ops/elementwise/formulas.h"
#include "lazuli/ops/reduction/reduce.h"
#include "lazuli/ops/shape/reshape.h"

namespace lazuli {
namespace {

std::string direction_of(ConvolutionRole result) {
  if (result == ConvolutionRole::kInput) return "backward_data";
  return result == ConvolutionRole::kFilter ? "backward_filter" : "forward";
}

/// The operands give the sizes of everything but the result.
Attributes convolution_attributes(ConvolutionRole result, const lz_convolution& geometry) {
  auto result_size = &lz_spatial_axis::output_size;
  if (result == ConvolutionRole::kInput) result_size = &lz_spatial_axis::input_size;
  if (result == ConvolutionRole::kFilter) result_size = &lz_spatial_axis::kernel_size;

  return {{"", direction_of(result)},
          {"size", along_spatial_axes(geometry, result_size)},
          {"stride", along_spatial_axes(geometry, &lz_spatial_axis::stride)},
          {"padding", along_spatial_axes(geometry, &lz_spatial_axis::padding)},
          {"dilation", along_spatial_axes(geometry, &lz_spatial_axis::dilation)},
          {"groups", geometry.groups}};
}

/// Checks that the decomposition is within reach: its padded copy has to be a tensor, and the gradient by the input
/// takes a kernel for each phase of the stride. It allocates nothing, since a step may call it.
absl::Status check_decomposable(ConvolutionRole result, const lz_convolution& geometry,
                                const ConvolutionTensors<Shape>& shapes) {
  constexpr int64_t kMaxPhases = 4096;
  const bool is_transposed = result == ConvolutionRole::kInput;

  Shape padded = is_transposed ? shapes.output : shapes.input;
  int64_t phases = 1;
  for (int i = 0; i < geometry.spatial_rank; ++i) {
    const lz_spatial_axis& axis = geometry.axes[i];
    const int64_t window = (axis.kernel_size - 1) * axis.dilation + 1;
    const int64_t padding = is_transposed ? window / axis.stride + 1 : axis.padding;
    padded = with_size(padded, 1 + i, padded[1 + i] + 2 * padding);
    phases *= std::min(axis.kernel_size, axis.stride);
  }

  if (is_transposed && phases > kMaxPhases) {
    return invalid("transposed, its kernel and stride make %d phases, and the limit is %d", phases, kMaxPhases);
  }
  return within("with its padding", check_shape(padded));
}

/// An i32 scalar. One sum tells: if it overflows although the filter is finite, that only costs time. As a node of the
/// graph, it is computed once for weights that do not change.
TensorRef may_not_be_finite(const TensorRef& filter) {
  const TensorRef total = sum(reshape(filter, {filter.shape().elements()}), {0});
  return add_detached("IsNotFinite", {}, DType::kI32, {total},
                      [](const Point& point) { return (abs(point[0]) < INFINITY) ^ 1; });
}

}  // namespace

Convolution::Convolution(ConvolutionRole result, const lz_convolution& geometry)
    : DeviceOperation("Convolution", convolution_attributes(result, geometry)), result_(result), geometry_(geometry) {}

absl::StatusOr<TensorType> Convolution::result_type(Operands inputs) const {
  LZ_RETURN_IF_ERROR(result_ == ConvolutionRole::kInput ? expect(inputs, {kAnyFloat, kAnyFloat, DType::kI32})
                                                        : expect(inputs, {kAnyFloat, kAnyFloat}));

  // The first input is never the filter, so it has the images.
  const int64_t images = inputs[0].shape()[0];
  const ConvolutionTensors<Shape> shapes = convolution_shapes(geometry_, images);
  const auto [first, second] = operand_roles(result_);
  LZ_RETURN_IF_ERROR(expect_shape("an input", inputs[0], shapes[first]));
  LZ_RETURN_IF_ERROR(expect_shape("an input", inputs[1], shapes[second]));
  LZ_RETURN_IF_ERROR(check_decomposable(result_, geometry_, shapes));
  return TensorType{inputs[0].type.dtype, shapes[result_]};
}

void Convolution::emit(Recorder& recorder, Operands inputs, const Operand& output) const {
  const auto [first, second] = operand_roles(result_);
  ConvolutionTensors<Operand> tensors;
  tensors[first] = inputs[0];
  tensors[second] = inputs[1];
  tensors[result_] = output;

  Kernel kernel = make_convolution(result_, geometry_, tensors);
  if (result_ == ConvolutionRole::kInput) kernel.nonfinite_filter_flag = inputs[2].tensor;
  Recording::of(recorder).record(std::move(kernel));
}

lz_convolution convolution_geometry(const ConvolutionTensors<Shape>& shapes, const std::vector<Window>& windows,
                                    int64_t groups) {
  lz_convolution geometry = {.spatial_rank = static_cast<int32_t>(windows.size()),
                             .groups = groups,
                             .input_channels = shapes.input[-1] / groups,
                             .output_channels = shapes.output[-1] / groups};
  for (int i = 0; i < geometry.spatial_rank; ++i) {
    const auto [size, stride, padding, dilation] = windows[i];
    geometry.axes[i] = {shapes.input[1 + i], size, shapes.output[1 + i], stride, padding, dilation};
  }
  return geometry;
}

TensorRef convolve(ConvolutionRole result, const lz_convolution& geometry,
                   const ConvolutionTensors<TensorRef>& tensors) {
  const std::array roles = operand_roles(result);
  std::vector<Arg> arguments = {tensors[roles[0]], tensors[roles[1]]};
  if (result == ConvolutionRole::kInput) arguments.emplace_back(may_not_be_finite(tensors.filter));

  // The gradient by one input comes from the other input, and from the result's gradient in the place of the result.
  const auto gradient = [=](const Backward& backward) {
    const int other = 1 - backward.which;
    ConvolutionTensors<TensorRef> known;
    known[result] = backward.gradient;
    known[roles[other]] = backward.inputs[other];
    return convolve(roles[backward.which], geometry, known);
  };
  return add_builtin(std::make_shared<Convolution>(result, geometry), arguments, gradient);
}

}  // namespace lazuli
