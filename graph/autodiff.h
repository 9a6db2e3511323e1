// Reverse-mode differentiation.
#pragma once

#include <absl/status/statusor.h>

#include <map>
#include <vector>

#include "lazuli/graph/graph_data.h"

namespace lazuli {

/// Adds the gradients of `y` with respect to each of `targets` that it depends on, in one backward sweep. No gradient
/// node or composite may stand before y.
absl::StatusOr<std::map<int, TensorRef>> differentiate(GraphData& graph, int y, std::vector<int> targets);

}  // namespace lazuli
