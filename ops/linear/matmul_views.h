#pragma once

#include <array>

#include "lazuli/device/kernel/view.h"

namespace lazuli {

/// A matmul and both its gradients run over one domain, [..., m, k, n].
struct MatmulViews {
  Shape domain;
  std::array<View, 3> of;
};

/// `operands` have the shapes of a, b and their product.
MatmulViews matmul_views(std::array<Operand, 3> operands);

}  // namespace lazuli
