// Finding a layer behind a tensor, for the rewrites that change one.
#pragma once

#include <optional>

#include "lazuli/graph/rewrite.h"

namespace lazuli {

struct BiasedProduct {
  /// Whichever node the bias is added to.
  TensorRef product;
  /// Along the last axis. Not valid if there is none.
  TensorRef bias;
};

/// `x` as a product and a bias, unless something else reads it or the product.
std::optional<BiasedProduct> private_layer_behind(const Rewriting& context, const TensorRef& x);

}  // namespace lazuli
