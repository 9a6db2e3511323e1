#pragma once

#include "lazuli/graph/rewrite.h"

namespace lazuli {

/// (x - center) * factor + shift, where all three have x's last axis alone, as the layer that computes x with other
/// weights and another bias. Not valid unless that is a convolution or a matrix product that nothing else reads.
TensorRef fold_into_layer(const Rewriting& context, const TensorRef& x, const TensorRef& center,
                          const TensorRef& factor, const TensorRef& shift);

}  // namespace lazuli
