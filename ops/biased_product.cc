#include "lazuli/ops/biased_product.h"

#include "lazuli/device/tensor/shape_rules.h"

namespace lazuli {

std::optional<BiasedProduct> private_layer_behind(const Rewriting& context, const TensorRef& x) {
  BiasedProduct layer = {x};
  if (is_operation(GraphData::node_behind(x), "add")) {
    const Shape bias_shape = {last_size(x.shape())};
    const int bias = GraphData::input_of(x, 0).shape() == bias_shape ? 0 : 1;
    layer = {GraphData::input_of(x, 1 - bias), GraphData::input_of(x, bias)};
    if (layer.bias.shape() != bias_shape || layer.product.shape() != x.shape()) return std::nullopt;
  }
  return context.is_shared(x) || context.is_shared(layer.product) ? std::nullopt : std::optional(layer);
}

}  // namespace lazuli
