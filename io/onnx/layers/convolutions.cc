// Conv and ConvTranspose. The graph's convolutions pad both ends of an axis equally, whereas ONNX's need not. Unequal
// padding therefore becomes a separate step.
#include <algorithm>

#include "lazuli/io/onnx/layers/window_geometry.h"
#include "lazuli/io/onnx/operators/operators.h"
#include "lazuli/ops/shape/windows.h"

namespace lazuli::onnx_import {
namespace {

WindowGeometry geometry_of_filters(In in, const Value& filters) {
  if (filters.rank() < 3 || filters.rank() > 5)
    refuse("only 1 to 3 spatial axes are supported, but the weights are %s", filters.shape().to_string());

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
  const WindowGeometry window = geometry_of_filters(in, in[1]);
  const Value image = pads_symmetrically(window) ? in[0] : spatially_padded(in[0], window.before, window.after, 0);
  const TensorRef x = image.tensor();
  const TensorRef w = in.tensor(1);

  const ConvOptions options = conv_options(in, window);
  if (window.axes() == 3) return in.has(2) ? conv3d(x, w, in.tensor(2), options) : conv3d(x, w, options);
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
  WindowGeometry window = geometry_of_filters(in, in[1]);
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
  using Builder = TensorRef (*)(const Arg&, const Arg&, const ConvOptions&);
  const TensorRef x = in.tensor(0);
  Value y =
      std::array<Builder, 3>{conv_transpose1d, conv_transpose2d, conv_transpose3d}[axes - 1](x, in.tensor(1), options);
  if (!pads_symmetrically(window)) {
    y = spatially_padded(y, Sizes(axes, 0), trailing_zeros, 0);
    for (int axis = 0; axis < axes; ++axis) y = sliced(y, 2 + axis, window.before[axis], output_sizes[axis]);
  }
  return in.has(2) ? binary(Opcode::kAdd, y, along_axis(in[2], 1, y.rank())) : y;
}

/// The inverse of cutting an image [n, c, ...] into blocks [n, c * block elements, blocks]. Where they overlap, they
/// add up.
Outputs translate_col2im(In in) {
  const Shape image = shape_from(in.sizes(1));
  const Sizes block = integers_of(in[2]);
  const int axes = image.rank();
  require(check_per_axis("block_shape", block, axes, 1));
  const Sizes stride = per_axis(in, "strides", axes, 1);
  const Sizes dilation = per_axis(in, "dilations", axes, 1);
  const Sizes pads = per_axis(in, "pads", 2 * axes, 0);

  // The position in the flattened image of each element of each block, or -1 in the padding.
  Value places = scalar_value(in.graph, Type::kInt64, 0);
  Value is_inside = scalar_value(in.graph, Type::kBool, 1);
  for (int axis = 0; axis < axes; ++axis) {
    const Dim blocks =
        (image.dim(axis) + pads[axis] + pads[axes + axis] - dilation[axis] * (block[axis] - 1) - 1) / stride[axis] + 1;
    const Value coordinates = along_axis(iota(in.graph, block[axis]) * dilation[axis] - pads[axis], axis, 2 * axes) +
                              along_axis(iota(in.graph, blocks) * stride[axis], axes + axis, 2 * axes);
    const Value inside = clamped(coordinates, 0, Number::of_size(image.dim(axis) - 1));
    is_inside =
        selected(binary(Opcode::kEqual, coordinates, inside), is_inside, scalar_value(in.graph, Type::kBool, 0));
    places = places * size_value(in.graph, image.dim(axis)) + inside;
  }
  places = selected(is_inside, places, scalar_value(in.graph, Type::kInt64, -1));

  const Dim count = places.shape().count();
  const Dim channels = in[0].size(1) / Shape(block).count();
  const TensorRef elements = reshaped(in[0], {in[0].size(0), channels, count}).tensor();
  const TensorRef empty = zeros(in.graph, with_size(elements.shape(), 2, image.count()), elements.dtype());
  const TensorRef flat = index_scatter(empty, reshaped(places, {count}).tensor(), elements, 2, ScatterReduction::kAdd);
  return reshaped(in[0].rearranged_as(flat), with_axis(with_axis(image, 0, channels), 0, in[0].size(0)));
}

constexpr auto kConvolutions = std::to_array<Operator>({
    {"Col2Im", translate_col2im, "dilations pads strides"},
    {"Conv", translate_conv, "auto_pad=NOTSET|VALID|SAME_UPPER|SAME_LOWER dilations group kernel_shape pads strides"},
    {"ConvTranspose", translate_conv_transpose,
     "auto_pad=NOTSET|VALID|SAME_UPPER|SAME_LOWER dilations group kernel_shape output_padding output_shape pads "
     "strides"},
});

}  // namespace

std::span<const Operator> convolution_operators() { return kConvolutions; }

Value integer_convolution(In in, const Value& x, const Value& weights, const Value& x_zero, const Value& weights_zero) {
  const WindowGeometry window = geometry_of_filters(in, weights);
  Value image = x;
  if (!pads_symmetrically(window)) {
    const auto with_leading_zeros = [](Sizes widths) {
      widths.insert(widths.begin(), 2, 0);
      return widths;
    };
    image = padded(x, with_leading_zeros(window.before), with_leading_zeros(window.after), x_zero);
  }
  const std::array tensors = {image.tensor(), weights.tensor(), x_zero.tensor(), weights_zero.tensor()};
  return integer_conv(tensors[0], tensors[1], tensors[2], tensors[3], conv_options(in, window));
}

}  // namespace lazuli::onnx_import
