#pragma once

#include "lazuli/graph/graph.h"

namespace lazuli {

/// A scalar: the mean of `x` over the positions where the i32 `labels`, of the same shape, are not absent (-1). It is 0
/// if all are absent. As a loss or a metric it keeps that meaning when a batch is cut into parts.
TensorRef mean_over_labels(const Arg& x, const Arg& labels);

}  // namespace lazuli
