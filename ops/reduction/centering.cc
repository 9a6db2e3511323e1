#include "lazuli/ops/reduction/centering.h"

#include "lazuli/graph/operation.h"
#include "lazuli/ops/elementwise/unary.h"
#include "lazuli/ops/shape/sum_to.h"

namespace lazuli {

Scalar Centered::formula(const Point& point) const { return (point[0] - point[1]) - point[2]; }

TensorRef centered(const TensorRef& x, const TensorRef& rough_mean, const TensorRef& error) {
  const auto gradient = [](const Backward& backward) {
    if (backward.which == 0) return backward.gradient;
    return backward.which == 1 ? -sum_to(backward.gradient, backward.input().shape()) : TensorRef();
  };
  return add_elementwise({.primitive = std::make_shared<Centered>(), .gradient = gradient}, {x, rough_mean, error});
}

}  // namespace lazuli
