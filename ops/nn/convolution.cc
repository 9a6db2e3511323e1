#include "lazuli/ops/nn/convolution.h"

#include <numeric>

#include "lazuli/base/status.h"
#include "lazuli/device/tensor/shape_rules.h"
#include "lazuli/graph/operation.h"
#include "lazuli/ops/elementwise/binary.h"
#include "lazuli/ops/nn/composites.h"
#include "lazuli/ops/nn/convolution_operation.h"
#include "lazuli/ops/shape/channels_last.h"
#include "lazuli/ops/shape/reshape.h"

namespace lazuli {
namespace {

TensorRef add_convolution(const char* name, const ConvolutionLayer& layer, absl::Span<const Arg> inputs) {
  return add_composite(name, layer.attributes(), std::make_shared<ConvolutionLayer>(layer), inputs);
}

}  // namespace

Window ConvolutionLayer::window(const Shape& weights, int axis) const {
  return {weights[2 + axis], options_.stride.for_axes(axes_)[axis], options_.padding.for_axes(axes_)[axis],
          options_.dilation.for_axes(axes_)[axis]};
}

Attributes ConvolutionLayer::attributes() const {
  Attributes all = {{"stride", options_.stride.for_axes(axes_)},
                    {"padding", options_.padding.for_axes(axes_)},
                    {"dilation", options_.dilation.for_axes(axes_)},
                    {"groups", options_.groups}};
  if (transposed_) all.emplace_back("output_padding", options_.output_padding.for_axes(axes_));
  return all;
}

absl::Status ConvolutionLayer::check_options() const {
  LZ_RETURN_IF_ERROR(check_per_axis("stride", options_.stride.for_axes(axes_), axes_, 1));
  LZ_RETURN_IF_ERROR(check_per_axis("padding", options_.padding.for_axes(axes_), axes_, 0));
  LZ_RETURN_IF_ERROR(check_per_axis("dilation", options_.dilation.for_axes(axes_), axes_, 1));
  LZ_RETURN_IF_ERROR(check_per_axis("output_padding", options_.output_padding.for_axes(axes_), axes_, 0));
  if (!transposed_ && options_.output_padding.for_axes(axes_) != Sizes(axes_, 0))
    return invalid("only a transposed convolution has output_padding");
  return check_per_axis("groups", {options_.groups}, 1, 1);
}

absl::StatusOr<int64_t> ConvolutionLayer::output_channels(const Shape& x, const Shape& weights) const {
  const int64_t groups = options_.groups;
  if (x[1] % groups != 0) return invalid("%d groups do not divide the %d channels of %s", groups, x[1], x.to_string());
  const int64_t channels = transposed_ ? weights[0] : weights[1] * groups;
  if (channels != x[1]) {
    return invalid("the weights %s, with groups=%d, take %d channels, but %s has %d", weights.to_string(), groups,
                   channels, x.to_string(), x[1]);
  }
  if (weights[0] % groups != 0)
    return invalid("%d groups do not divide the %d filters of %s", groups, weights[0], weights.to_string());
  return transposed_ ? weights[1] * groups : weights[0];
}

absl::StatusOr<Dim> ConvolutionLayer::output_size(const Shape& x, const Shape& weights, int axis) const {
  const Window along = window(weights, axis);
  if (!transposed_) return count_windows("kernel", along, x, 2 + axis);
  const int64_t extra = options_.output_padding.for_axes(axes_)[axis];
  if (extra >= std::max(along.stride, along.dilation)) {
    return invalid("output_padding of %d must be less than the stride, %d, or the dilation, %d", extra, along.stride,
                   along.dilation);
  }

  // The window at the last position of x starts at (size - 1) * stride. The padding is then cut off both ends.
  const Dim full = (x.dim(2 + axis) - 1) * along.stride + along.span() + extra;
  if (!is_less(full, 2 * along.padding + 1)) return full - 2 * along.padding;
  return invalid("padding of %d at both ends leaves nothing of the %s elements along axis %d", along.padding,
                 full.to_string(), 2 + axis);
}

absl::StatusOr<TensorType> ConvolutionLayer::result_type(Operands inputs) const {
  LZ_RETURN_IF_ERROR(expect_floats(inputs));
  LZ_RETURN_IF_ERROR(check_options());

  const Shape& x = inputs[0].shape();
  const Shape& weights = inputs[1].shape();
  if (x.rank() != axes_ + 2 || weights.rank() != axes_ + 2 || weights.batched()) {
    return invalid("x and the weights need %d axes each, and the weights no batch, unlike %s and %s", axes_ + 2,
                   x.to_string(), weights.to_string());
  }
  if (!weights.is_fixed() || weights.elements() == 0 || !x.dim(1).is_fixed()) {
    return invalid("the weights and the channels need fixed sizes above 0, unlike %s and %s", weights.to_string(),
                   x.to_string());
  }
  LZ_ASSIGN_OR_RETURN(const int64_t filters, output_channels(x, weights));
  if (inputs.size() > 2) LZ_RETURN_IF_ERROR(expect_shape("the bias", inputs[2], {filters}));

  Sizes sizes = {x[0], filters};
  for (int axis = 0; axis < axes_; ++axis) {
    LZ_ASSIGN_OR_RETURN(const Dim size, output_size(x, weights, axis));
    sizes.push_back(size.size());
  }
  return TensorType{inputs[0].type.dtype, Shape(sizes)};
}

TensorRef ConvolutionLayer::decompose(const Decomposition& node) const {
  // The weights go from [filters, channels, kernel positions...] to [kernel positions..., channels, filters].
  const TensorRef& weights = node[1];
  std::vector<int64_t> kernel_positions_first(axes_);
  std::iota(kernel_positions_first.begin(), kernel_positions_first.end(), 2);
  kernel_positions_first.insert(kernel_positions_first.end(), {1, 0});
  const TensorRef filters = transpose(weights, kernel_positions_first);
  const TensorRef x = channels_last(node[0]);

  // A transposed convolution is the gradient of a convolution with respect to its input, so x then plays the role of
  // that convolution's output. Below, x is given for both the input and the output, and `role` says which of the two is
  // computed instead.
  const Shape& result = node.type.shape;
  const ConvolutionRole role = transposed_ ? ConvolutionRole::kInput : ConvolutionRole::kOutput;
  ConvolutionTensors<Shape> shapes = {x.shape(), filters.shape(), x.shape()};
  shapes[role] = with_axis(without_axis(result, 1), axes_ + 1, result[1]);
  std::vector<Window> windows(axes_);
  for (int axis = 0; axis < axes_; ++axis) windows[axis] = window(weights.shape(), axis);

  const TensorRef convolved = convolve(role, convolution_geometry(shapes, windows, options_.groups), {x, filters, x});
  return channels_first(node.inputs.size() > 2 ? convolved + node[2] : convolved);
}

TensorRef conv2d(const Arg& x, const Arg& weights, const ConvOptions& options) {
  return add_convolution("conv2d", {2, false, options}, {x, weights});
}
TensorRef conv2d(const Arg& x, const Arg& weights, const Arg& bias, const ConvOptions& options) {
  return add_convolution("conv2d", {2, false, options}, {x, weights, bias});
}
TensorRef conv1d(const Arg& x, const Arg& weights, const ConvOptions& options) {
  return add_convolution("conv1d", {1, false, options}, {x, weights});
}
TensorRef conv1d(const Arg& x, const Arg& weights, const Arg& bias, const ConvOptions& options) {
  return add_convolution("conv1d", {1, false, options}, {x, weights, bias});
}
TensorRef conv_transpose2d(const Arg& x, const Arg& weights, const ConvOptions& options) {
  return add_convolution("conv_transpose2d", {2, true, options}, {x, weights});
}
TensorRef conv_transpose2d(const Arg& x, const Arg& weights, const Arg& bias, const ConvOptions& options) {
  return add_convolution("conv_transpose2d", {2, true, options}, {x, weights, bias});
}
TensorRef conv_transpose1d(const Arg& x, const Arg& weights, const ConvOptions& options) {
  return add_convolution("conv_transpose1d", {1, true, options}, {x, weights});
}
TensorRef conv_transpose1d(const Arg& x, const Arg& weights, const Arg& bias, const ConvOptions& options) {
  return add_convolution("conv_transpose1d", {1, true, options}, {x, weights, bias});
}

TensorRef conv3d(const Arg& x, const Arg& weights, const ConvOptions& options) {
  return add_convolution("conv3d", {3, false, options}, {x, weights});
}

TensorRef conv3d(const Arg& x, const Arg& weights, const Arg& bias, const ConvOptions& options) {
  return add_convolution("conv3d", {3, false, options}, {x, weights, bias});
}

TensorRef conv_transpose3d(const Arg& x, const Arg& weights, const ConvOptions& options) {
  return add_convolution("conv_transpose3d", {3, true, options}, {x, weights});
}

TensorRef conv_transpose3d(const Arg& x, const Arg& weights, const Arg& bias, const ConvOptions& options) {
  return add_convolution("conv_transpose3d", {3, true, options}, {x, weights, bias});
}

}  // namespace lazuli
