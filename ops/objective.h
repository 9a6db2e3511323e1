// The nodes that training and evaluation add to their own copy of a user's graph. Files never hold them.
#pragma once

#include <absl/status/statusor.h>

#include "lazuli/graph/graph.h"

namespace lazuli {

inline constexpr const char* kObjectiveName = "lazuli.objective";

/// The sum of all elements of the graph's loss, over the batch size if the loss is batched; 0 for an empty batch.
absl::StatusOr<TensorRef> add_objective(const Graph& graph);

/// `scalar` itself, but a run in which it is infinite or NaN fails, names it as `subject`, and commits nothing.
TensorRef require_finite(const TensorRef& scalar, const std::string& subject);

}  // namespace lazuli
