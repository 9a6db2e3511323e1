// Conv and ConvTranspose. The graph's convolutions pad both ends of an axis equally, whereas ONNX's need not. Unequal
// padding therefore becomes a separate step.
#include <algorithm>

#include "lazuli/io/onnx/operators/operators.h"
#include "lazuli/io/onnx/operators/window_geometry.h"
#include "lazuli/ops/shape/windows.h"

namespace lazuli::onnx_import {
namespace {

WindowGeometry geometry_of_filters(In in) {
  const Value& filters = in[1];
  if (filters.rank() != 3 && filters.rank() != 4)
    refuse("only 1 and 2 spatial axes are supported, but the weights are %s", filters.shape().to_string());

  if (!filters.shape().is_fixed()) refuse("the weights %s need fixed sizes", filters.shape().to_string());
  const Sizes kernel(filters.shape().sizes().begin() + 2, filters.shape().sizes().end());
  if (in.get<Sizes>("kernel_shape", kernel) != kernel) refuse("kernel_shape is not that of the weights");
  return {in, kernel};
}

bool pads_symmetrically(const WindowGeometry& window) {
  return window.before == window.after && Shape(window.before).is_fixed();
}

/// The options include the padding only if it is symmetric.
ConvOptions conv_options(In in, const WindowGeometry& window) {
  const Sizes padding = pads_symmetrically(window) ? window.before : Sizes{0};
  return {PerAxis(window.stride), PerAxis(padding), PerAxis(window.dilation), in.integer("group", 1)};
}

Outputs translate_conv(In in) {
  const WindowGeometry window = geometry_of_filters(in);
  const Value image = pads_symmetrically(window) ? in[0] : spatially_padded(in[0], window.before, window.after, 0);
  const TensorRef x = image.tensor();
  const TensorRef w = in.tensor(1);

  const ConvOptions options = conv_options(in, window);
  if (window.axes() == 1) return in.has(2) ? conv1d(x, w, in.tensor(2), options) : conv1d(x, w, options);
  return in.has(2) ? conv2d(x, w, in.tensor(2), options) : conv2d(x, w, options);
}

/// The spatial sizes in ConvTranspose's attribute "output_shape", if it has one.
std::optional<Sizes> requested_output_shape(In in, int axes) {
  const auto* const attribute = in.find<Sizes>("output_shape");
  if (attribute == nullptr) return std::nullopt;

  // Some exporters include the sizes of the batch and the channels.
  Sizes sizes = *attribute;
  if (std::ssize(sizes) == axes + 2) sizes.erase(sizes.begin(), sizes.begin() + 2);
  require(check_per_axis("output_shape", sizes, axes, 1));
  return sizes;
}

/// Here the padding is what is cropped from each end of the full result, and "output_padding" extends its end.
Outputs translate_conv_transpose(In in) {
  WindowGeometry window = geometry_of_filters(in);
  const int axes = window.axes();
  const Sizes output_padding = per_axis(in, "output_padding", axes, 0);
  const std::optional<Sizes> requested = requested_output_shape(in, axes);

  std::vector<Dim> output_sizes(axes);
  Sizes trailing_zeros(axes);  // What remains of the output padding after cropping.
  for (int axis = 0; axis < axes; ++axis) {
    const Dim size = in[0].size(2 + axis);
    const Dim full_size = (size - 1) * window.stride[axis] + window.dilated_size(axis) + output_padding[axis];
    if (requested) {
      window.divide_padding(axis, full_size - (*requested)[axis]);
    } else if (window.pads_to_same_size()) {
      window.divide_padding(axis, full_size - size * window.stride[axis]);
    }

    output_sizes[axis] = full_size - window.before[axis] - window.after[axis];
    if (is_less(output_sizes[axis], 1)) refuse("its padding leaves nothing of axis %d", 2 + axis);
    trailing_zeros[axis] = max(Dim(output_padding[axis]) - window.after[axis], 0).size();
  }

  ConvOptions options = conv_options(in, window);
  if (pads_symmetrically(window)) options.output_padding = PerAxis(output_padding);
  Value y = axes == 1 ? conv_transpose1d(in.tensor(0), in.tensor(1), options)
                      : conv_transpose2d(in.tensor(0), in.tensor(1), options);

  if (!pads_symmetrically(window)) {
    y = spatially_padded(y, Sizes(axes, 0), trailing_zeros, 0);
    for (int axis = 0; axis < axes; ++axis) y = sliced(y, 2 + axis, window.before[axis], output_sizes[axis]);
  }
  return in.has(2) ? binary(Opcode::kAdd, y, along_axis(in[2], 1, y.rank())) : y;
}

constexpr auto kConvolutions = std::to_array<Operator>({
    {"Conv", translate_conv, "auto_pad=NOTSET|VALID|SAME_UPPER|SAME_LOWER dilations group kernel_shape pads strides"},
    {"ConvTranspose", translate_conv_transpose,
     "auto_pad=NOTSET|VALID|SAME_UPPER|SAME_LOWER dilations group kernel_shape output_padding output_shape pads "
     "strides"},
});

}  // namespace

std::span<const Operator> convolution_operators() { return kConvolutions; }

}  // namespace lazuli::onnx_import
