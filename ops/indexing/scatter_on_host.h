// The scatters that no kernel does, since they cannot add up their updates in any order.
#pragma once

#include "lazuli/graph/gradient_rule.h"
#include "lazuli/ops/indexing/scatter.h"

namespace lazuli {

/// For each of the `size` places along `axis`, the last position along it whose index names that place, or -1.
TensorRef last_writers(const TensorRef& indices, int axis, int64_t size);

/// A scatter by any reduction but kNone, with the gradient rule `gradient`. All three tensors agree beside `axis`.
TensorRef reduce_on_host(const TensorRef& x, const TensorRef& indices, const TensorRef& updates, int axis,
                         ScatterReduction reduction, GradientRule gradient);

}  // namespace lazuli
