// The nodes that training and evaluation add to their own copy of a user's graph. Files never hold them.
#pragma once

#include <absl/status/statusor.h>

#include <cmath>

#include "lazuli/graph/graph.h"

namespace lazuli {

inline constexpr const char* kObjectiveName = "lazuli.objective";

/// The sum of all elements of the graph's loss, over the batch size if the loss is batched; 0 for an empty batch.
absl::StatusOr<TensorRef> add_objective(const Graph& graph);

/// A scalar of `dtype`: how many of the i32 `labels` are not absent.
TensorRef count_labels(const TensorRef& labels, DType dtype);

/// `x` itself. But if one of its values is NaN, or its magnitude not below `limit`, the run fails, names `x` as
/// `subject`, and commits nothing.
TensorRef require_finite(const TensorRef& x, const std::string& subject, double limit = INFINITY);

}  // namespace lazuli
