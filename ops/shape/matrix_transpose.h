#pragma once

#include <numeric>
#include <utility>
#include <vector>

#include "lazuli/ops/shape/reshape.h"

namespace lazuli {

/// Transposes each matrix of a stack.
inline TensorRef with_last_axes_swapped(const TensorRef& x) {
  std::vector<int64_t> axes(x.shape().rank());
  std::iota(axes.begin(), axes.end(), 0);
  if (x.valid()) std::swap(axes[axes.size() - 2], axes.back());
  return transpose(x, axes);
}

}  // namespace lazuli
