// Reverse-mode differentiation.
#pragma once

#include <map>
#include <vector>

#include "lazuli/graph/graph_data.h"

namespace lazuli {

/// Adds the gradients of the sum of node `y` with respect to each of `targets` that it depends on, in one backward
/// sweep, and returns them by target. `y` must depend on no gradient node and no composite.
absl::StatusOr<std::map<int, TensorRef>> add_backward_sweep(GraphData& graph, int y, std::vector<int> targets);

}  // namespace lazuli
