// Cutting a tensor into slices, which is how a graph file holds them. After a mistake, the parts are not valid.
#pragma once

#include <cstdint>
#include <vector>

#include "lazuli/graph/graph.h"

namespace lazuli {

/// Parts of these `sizes`, which add up to that of `axis`.
std::vector<TensorRef> split(const Arg& x, const std::vector<int64_t>& sizes, int64_t axis);
/// `count` parts of one size.
std::vector<TensorRef> chunk(const Arg& x, int64_t count, int64_t axis);

}  // namespace lazuli
