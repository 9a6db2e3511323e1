#include "lazuli/ops/layers/folding.h"

#include "lazuli/device/shape_rules.h"
#include "lazuli/ops/layers/convolution_product.h"
#include "lazuli/ops/ops.h"

namespace lazuli {
namespace {

TensorRef input_of(const TensorRef& x, int which) {
  return GraphData::of(x)->ref(GraphData::node_behind(x).inputs[which]);
}

/// A transposed convolution's channels are the last axis but one of its filters, within each group.
TensorRef with_scaled_channels(const TensorRef& filters, int64_t groups, const TensorRef& factor) {
  const Shape shape = filters.shape();
  const int64_t channels = shape[shape.rank() - 2];
  const TensorRef grouped =
      reshape(filters, {shape.elements() / channels / last_size(shape), channels, groups, last_size(shape) / groups});
  return reshape(grouped * transpose(reshape(factor, {groups, channels, 1}), {1, 0, 2}), shape);
}

TensorRef with_scaled_weights(const TensorRef& product, const TensorRef& factor) {
  const Node& node = GraphData::node_behind(product);
  if (lowered_as<Matmul>(node) != nullptr && !input_of(product, 1).shape().batched()) {
    return matmul(input_of(product, 0), input_of(product, 1) * factor);
  }
  const auto* const convolution = lowered_as<Convolution>(node);
  if (convolution == nullptr || convolution->output() == kFilters) return {};
  const ConvolutionGeometry& geometry = convolution->geometry();
  if (convolution->output() == kFeatures)
    return convolve(geometry, kFeatures, {input_of(product, 0), input_of(product, 1) * factor, {}});
  return convolve(geometry, kImage,
                  {{{}, with_scaled_channels(input_of(product, 0), geometry.groups, factor), input_of(product, 1)}});
}

}  // namespace

TensorRef fold_into_layer(const Rewriting& context, const TensorRef& x, const TensorRef& center,
                          const TensorRef& factor, const TensorRef& shift) {
  if (!x.valid() || !factor.valid()) return {};
  const bool is_sum = kind_name(GraphData::node_behind(x)) == "add";
  const int bias = is_sum && input_of(x, 0).shape() == center.shape() ? 0 : 1;
  const bool has_bias = is_sum && input_of(x, bias).shape() == center.shape();
  const TensorRef product = has_bias ? input_of(x, 1 - bias) : x;
  if (context.is_shared(x) || context.is_shared(product) || product.shape() != x.shape()) return {};
  TensorRef scaled = with_scaled_weights(product, factor);
  if (!scaled.valid()) return scaled;
  return scaled + ((has_bias ? input_of(x, bias) - center : -center) * factor + shift);
}

}  // namespace lazuli
