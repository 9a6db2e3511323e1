#include "lazuli/ops/layers/folding.h"

#include "lazuli/device/shape_rules.h"
#include "lazuli/ops/biased_product.h"
#include "lazuli/ops/layers/convolution_product.h"
#include "lazuli/ops/ops.h"

namespace lazuli {
namespace {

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
  const auto input = [&](int which) { return GraphData::input_of(product, which); };
  if (lowered_as<Matmul>(node) != nullptr && !input(1).shape().batched()) {
    return matmul(input(0), input(1) * factor);
  }
  const auto* const convolution = lowered_as<Convolution>(node);
  if (convolution == nullptr || convolution->output() == kFilters) return {};
  const ConvolutionGeometry& geometry = convolution->geometry();
  if (convolution->output() == kFeatures) return convolve(geometry, kFeatures, {input(0), input(1) * factor, {}});
  return convolve(geometry, kImage, {{{}, with_scaled_channels(input(0), geometry.groups, factor), input(1)}});
}

}  // namespace

TensorRef fold_into_layer(const Rewriting& context, const TensorRef& x, const TensorRef& center,
                          const TensorRef& factor, const TensorRef& shift) {
  if (!x.valid() || !factor.valid()) return {};
  const std::optional<BiasedProduct> layer = private_layer_behind(context, x);
  TensorRef scaled = layer ? with_scaled_weights(layer->product, factor) : TensorRef();
  if (!scaled.valid()) return scaled;
  return scaled + ((layer->bias.valid() ? layer->bias - center : -center) * factor + shift);
}

}  // namespace lazuli
