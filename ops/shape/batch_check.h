#pragma once

#include <functional>

#include "lazuli/device/attributes.h"
#include "lazuli/graph/graph.h"

namespace lazuli {

/// `x`, but a run fails at a batch size that `check` refuses. `attributes` hold all that `check` has captured.
TensorRef with_batch_check(const TensorRef& x, Attributes attributes, std::function<absl::Status(int64_t batch)> check);

}  // namespace lazuli
