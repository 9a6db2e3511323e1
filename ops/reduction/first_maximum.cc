#include "lazuli/ops/reduction/first_maximum.h"

#include <cmath>

#include "lazuli/device/tensor/shape_rules.h"
#include "lazuli/ops/elementwise/cast.h"
#include "lazuli/ops/elementwise/formulas.h"
#include "lazuli/ops/elementwise/unary.h"
#include "lazuli/ops/reduction/reduce.h"

namespace lazuli {

TensorRef precedence(const TensorRef& x, const std::vector<int64_t>& axes) {
  const Shape whole = x.shape();
  Sizes sizes(whole.rank(), 1);
  for (const int64_t axis : axes) sizes[from_front(axis, whole)] = whole[from_front(axis, whole)];
  return -cast(positions(x.graph(), Shape(sizes)), x.dtype());
}

TensorRef precedence_of_maximum(const TensorRef& x, const TensorRef& maximum, const TensorRef& precedence,
                                const std::vector<int64_t>& axes) {
  // Where the maximum is NaN, no number equals it.
  const auto if_maximum = [](const Point& point) {
    return where(equal(point[0], point[1]), point[2], where(equal(point[0], point[0]), -INFINITY, point[2]));
  };
  return max(add_detached("IfMaximum", "", x.dtype(), {x, maximum, precedence}, if_maximum), axes, /*keepdims=*/true);
}

}  // namespace lazuli
