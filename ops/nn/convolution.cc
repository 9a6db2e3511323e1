#include "lazuli/ops/nn/convolution.h"

#include <algorithm>
#include <numeric>

#include "lazuli/base/status.h"
#include "lazuli/device/tensor/shape_rules.h"
#include "lazuli/ops/elementwise/binary.h"
#include "lazuli/ops/nn/convolution_operation.h"
#include "lazuli/ops/shape/channels_last.h"
#include "lazuli/ops/shape/reshape.h"

namespace lazuli {
namespace {

struct ConvolutionLayer {
  const char* name;
  int axes;
  bool transposed;
  ConvOptions options;

  /// After check_settings().
  Window window(const Shape& weights, int axis) const {
    return {weights[2 + axis], options.stride.for_axes(axes)[axis], options.padding.for_axes(axes)[axis],
            options.dilation.for_axes(axes)[axis]};
  }

  Attributes attributes() const {
    Attributes all = {{"stride", options.stride.for_axes(axes)},
                      {"padding", options.padding.for_axes(axes)},
                      {"dilation", options.dilation.for_axes(axes)},
                      {"groups", options.groups}};
    if (transposed) all.emplace_back("output_padding", options.output_padding.for_axes(axes));
    return all;
  }

  absl::Status check_settings() const {
    LZ_RETURN_IF_ERROR(check_per_axis("stride", options.stride.for_axes(axes), axes, 1));
    LZ_RETURN_IF_ERROR(check_per_axis("padding", options.padding.for_axes(axes), axes, 0));
    LZ_RETURN_IF_ERROR(check_per_axis("dilation", options.dilation.for_axes(axes), axes, 1));
    LZ_RETURN_IF_ERROR(check_per_axis("output_padding", options.output_padding.for_axes(axes), axes, 0));
    if (!transposed && options.output_padding.for_axes(axes) != Sizes(axes, 0))
      return invalid("only a transposed convolution has output_padding");
    return check_per_axis("groups", {options.groups}, 1, 1);
  }

  /// The channels of the result.
  absl::StatusOr<int64_t> count_filters(const Shape& x, const Shape& weights) const {
    const int64_t groups = options.groups;
    if (x[1] % groups != 0)
      return invalid("%d groups do not divide the %d channels of %s", groups, x[1], x.to_string());
    const int64_t channels = transposed ? weights[0] : weights[1] * groups;
    if (channels != x[1]) {
      return invalid("the weights %s, with groups=%d, take %d channels, but %s has %d", weights.to_string(), groups,
                     channels, x.to_string(), x[1]);
    }
    if (weights[0] % groups != 0)
      return invalid("%d groups do not divide the %d filters of %s", groups, weights[0], weights.to_string());
    return transposed ? weights[1] * groups : weights[0];
  }

  absl::StatusOr<int64_t> result_size(const Shape& x, const Shape& weights, int axis) const {
    const Window along = window(weights, axis);
    if (!transposed) return count_windows("kernel", along, x, 2 + axis);
    const int64_t extra = options.output_padding.for_axes(axes)[axis];
    if (extra >= std::max(along.stride, along.dilation)) {
      return invalid("output_padding of %d must be less than the stride, %d, or the dilation, %d", extra, along.stride,
                     along.dilation);
    }
    const int64_t full = (x[2 + axis] - 1) * along.stride + along.span() + extra;
    if (full > 2 * along.padding) return full - 2 * along.padding;
    return invalid("padding of %d at both ends leaves nothing of the %d elements along axis %d", along.padding, full,
                   2 + axis);
  }

  absl::StatusOr<TensorType> result_type(Operands inputs) const {
    LZ_RETURN_IF_ERROR(expect_floats(inputs));
    LZ_RETURN_IF_ERROR(check_settings());
    const Shape& x = inputs[0].shape();
    const Shape& weights = inputs[1].shape();
    if (x.rank() != axes + 2 || weights.rank() != axes + 2 || weights.batched()) {
      return invalid("x and the weights need %d axes each, and the weights no batch, unlike %s and %s", axes + 2,
                     x.to_string(), weights.to_string());
    }
    LZ_ASSIGN_OR_RETURN(const int64_t filters, count_filters(x, weights));
    if (inputs.size() > 2) LZ_RETURN_IF_ERROR(expect_shape("the bias", inputs[2], {filters}));
    Sizes sizes = {x[0], filters};
    for (int axis = 0; axis < axes; ++axis) {
      LZ_ASSIGN_OR_RETURN(sizes.emplace_back(), result_size(x, weights, axis));
    }
    return TensorType{inputs[0].type.dtype, Shape(sizes)};
  }

  TensorRef rewrite(const Rewrite& in) const {
    std::vector<int64_t> taps_first(axes);
    std::iota(taps_first.begin(), taps_first.end(), 2);
    taps_first.insert(taps_first.end(), {1, 0});
    const TensorRef filters = transpose(in[1], taps_first);
    const TensorRef x = channels_last(in[0]);
    const Shape& result = in.node.type.shape;
    const ConvolutionRole role = transposed ? ConvolutionRole::kInput : ConvolutionRole::kOutput;
    ConvolutionTensors<Shape> shapes = {x.shape(), filters.shape(), x.shape()};
    shapes[role] = with_axis(without_axis(result, 1), axes + 1, result[1]);
    std::vector<Window> windows(axes);
    for (int axis = 0; axis < axes; ++axis) windows[axis] = window(in[1].shape(), axis);
    const TensorRef product = convolve(role, convolution_geometry(shapes, windows, options.groups), {x, filters, x});
    return channels_first(in.inputs.size() > 2 ? product + in[2] : product);
  }
};

TensorRef add_convolution(const ConvolutionLayer& layer, absl::Span<const Arg> inputs) {
  return add_composite(layer.name, layer.attributes(), inputs, std::bind_front(&ConvolutionLayer::result_type, layer),
                       std::bind_front(&ConvolutionLayer::rewrite, layer));
}

}  // namespace

TensorRef conv2d(const Arg& x, const Arg& weights, const ConvOptions& options) {
  return add_convolution({"conv2d", 2, false, options}, {x, weights});
}
TensorRef conv2d(const Arg& x, const Arg& weights, const Arg& bias, const ConvOptions& options) {
  return add_convolution({"conv2d", 2, false, options}, {x, weights, bias});
}
TensorRef conv1d(const Arg& x, const Arg& weights, const ConvOptions& options) {
  return add_convolution({"conv1d", 1, false, options}, {x, weights});
}
TensorRef conv1d(const Arg& x, const Arg& weights, const Arg& bias, const ConvOptions& options) {
  return add_convolution({"conv1d", 1, false, options}, {x, weights, bias});
}
TensorRef conv_transpose2d(const Arg& x, const Arg& weights, const ConvOptions& options) {
  return add_convolution({"conv_transpose2d", 2, true, options}, {x, weights});
}
TensorRef conv_transpose2d(const Arg& x, const Arg& weights, const Arg& bias, const ConvOptions& options) {
  return add_convolution({"conv_transpose2d", 2, true, options}, {x, weights, bias});
}
TensorRef conv_transpose1d(const Arg& x, const Arg& weights, const ConvOptions& options) {
  return add_convolution({"conv_transpose1d", 1, true, options}, {x, weights});
}
TensorRef conv_transpose1d(const Arg& x, const Arg& weights, const Arg& bias, const ConvOptions& options) {
  return add_convolution({"conv_transpose1d", 1, true, options}, {x, weights, bias});
}

}  // namespace lazuli
