#include <algorithm>

#include "lazuli/io/onnx/operators/operators.h"
#include "lazuli/io/onnx/operators/window_geometry.h"
#include "lazuli/ops/shape/windows.h"

namespace lazuli::onnx_import {
namespace {

WindowGeometry sliding_of_filters(In in) {
  if (in[1].rank() != 3 && in[1].rank() != 4)
    refuse("only 1 and 2 spatial axes are supported, but the weights are %s", in[1].shape().to_string());
  const Sizes kernel(in[1].shape().sizes().begin() + 2, in[1].shape().sizes().end());
  if (in.get<Sizes>("kernel_shape", kernel) != kernel) refuse("kernel_shape is not that of the weights");
  return {in, kernel};
}

ConvOptions options_of(In in, const WindowGeometry& sliding, const Sizes& padding) {
  return {PerAxis(sliding.stride), PerAxis(padding), PerAxis(sliding.dilation), in.integer("group", 1)};
}

Outputs convolution(In in) {
  const WindowGeometry sliding = sliding_of_filters(in);
  const bool is_even = sliding.before == sliding.after;
  const TensorRef x = (is_even ? in[0] : spatially_padded(in[0], sliding.before, sliding.after, 0)).tensor();
  const TensorRef w = in.tensor(1);
  const ConvOptions options = options_of(in, sliding, is_even ? sliding.before : Sizes{0});
  if (sliding.axes() == 1) return in.has(2) ? conv1d(x, w, in.tensor(2), options) : conv1d(x, w, options);
  return in.has(2) ? conv2d(x, w, in.tensor(2), options) : conv2d(x, w, options);
}

/// Its padding is what is cut from the ends of the full result.
Outputs transposed_convolution(In in) {
  WindowGeometry sliding = sliding_of_filters(in);
  const int axes = sliding.axes();
  const Sizes extra = per_axis(in, "output_padding", axes, 0);
  const bool has_shape = in.find<Sizes>("output_shape") != nullptr;
  // Some exporters write the sizes of the batch and the channels too.
  auto wanted = in.get<Sizes>("output_shape", Sizes(axes, 1));
  if (std::ssize(wanted) == axes + 2) wanted.erase(wanted.begin(), wanted.begin() + 2);
  require(check_per_axis("output_shape", wanted, axes, 1));
  Sizes sizes(axes);
  Sizes beyond(axes);
  for (int axis = 0; axis < axes; ++axis) {
    const int64_t size = in[0].size(2 + axis);
    const int64_t full = (size - 1) * sliding.stride[axis] + sliding.span(axis) + extra[axis];
    if (has_shape || sliding.is_automatic())
      sliding.divide_padding(axis, full - (has_shape ? wanted[axis] : size * sliding.stride[axis]));
    sizes[axis] = full - sliding.before[axis] - sliding.after[axis];
    beyond[axis] = std::max<int64_t>(extra[axis] - sliding.after[axis], 0);
    if (sizes[axis] < 1) refuse("its padding leaves nothing of axis %d", 2 + axis);
  }
  const bool is_even = sliding.before == sliding.after;
  ConvOptions options = options_of(in, sliding, is_even ? sliding.before : Sizes{0});
  if (is_even) options.output_padding = PerAxis(extra);
  Value y = axes == 1 ? conv_transpose1d(in.tensor(0), in.tensor(1), options)
                      : conv_transpose2d(in.tensor(0), in.tensor(1), options);
  if (!is_even) {
    y = spatially_padded(y, Sizes(axes, 0), beyond, 0);
    for (int axis = 0; axis < axes; ++axis) y = sliced(y, 2 + axis, sliding.before[axis], sizes[axis]);
  }
  return in.has(2) ? binary(Opcode::kAdd, y, along_axis(in[2], 1, y.rank())) : y;
}

constexpr auto kConvolutions = std::to_array<Operator>({
    {"Conv", convolution, "auto_pad=NOTSET|VALID|SAME_UPPER|SAME_LOWER dilations group kernel_shape pads strides"},
    {"ConvTranspose", transposed_convolution,
     "auto_pad=NOTSET|VALID|SAME_UPPER|SAME_LOWER dilations group kernel_shape output_padding output_shape pads "
     "strides"},
});

}  // namespace

std::span<const Operator> convolution_operators() { return kConvolutions; }

}  // namespace lazuli::onnx_import
