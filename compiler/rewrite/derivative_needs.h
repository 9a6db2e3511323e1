#pragma once

#include <vector>

#include "lazuli/compiler/rewrite/computation.h"

namespace lazuli {

/// What the gradient nodes of a computation may ask of each node. It errs on the side of asking more.
class DerivativeNeeds {
 public:
  explicit DerivativeNeeds(const Computation& source);

  /// The highest order of derivative that is taken through `node`.
  int order(int node) const { return orders_[node]; }
  /// Whether `node` is, or depends on, a tensor that a gradient is taken by.
  bool depends_on_target(int node) const { return depends_on_target_[node]; }

 private:
  std::vector<int> orders_;
  std::vector<bool> depends_on_target_;
};

}  // namespace lazuli
