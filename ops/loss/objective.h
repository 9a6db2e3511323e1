// The nodes that training and evaluation add to their own copy of a user's graph. Files never hold them.
#pragma once

#include <absl/status/statusor.h>

#include <cmath>

#include "lazuli/graph/graph.h"

namespace lazuli {

inline constexpr const char* kObjectiveName = "lazuli.objective";

/// Adds the scalar that training minimises: the sum of all elements of the graph's loss, divided by the batch size if
/// the loss has a batch. It is 0 for an empty batch, and never of a narrow type.
absl::StatusOr<TensorRef> add_objective(const Graph& graph);

/// A scalar of the wide type of `dtype`: how many of the `labels` are not absent.
TensorRef count_labels(const TensorRef& labels, DType dtype);

/// Returns `x` behind a check. If one of its values is NaN, or has a magnitude of `limit` or more, the run fails and
/// commits nothing. The error calls the tensor `subject`.
TensorRef require_finite(const TensorRef& x, const std::string& subject, double limit = INFINITY);

}  // namespace lazuli
