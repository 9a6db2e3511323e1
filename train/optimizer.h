// Optimisers, with PyTorch's meaning.
#pragma once

#include <variant>

namespace lazuli {

/// velocity = momentum * velocity + gradient + weight_decay * weight; weight -= rate * velocity.
struct Sgd {
  double rate = 0.01;
  double momentum = 0.9;
  double weight_decay = 0;
};

/// Adam with bias correction, and a weight decay that is apart from the gradient.
struct AdamW {
  double rate = 1e-3;
  double beta1 = 0.9;
  double beta2 = 0.999;
  double epsilon = 1e-8;
  double weight_decay = 0.01;
};

using Optimizer = std::variant<AdamW, Sgd>;

}  // namespace lazuli
