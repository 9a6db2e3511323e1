#pragma once

#include <functional>

#include "lazuli/device/attributes.h"
#include "lazuli/graph/graph.h"

namespace lazuli {

/// Returns `x` behind a check, which fails the run at any batch size for which `check` returns an error. CSE compares
/// such nodes by their `attributes`, so those must hold everything that `check` has captured.
TensorRef with_batch_check(const TensorRef& x, Attributes attributes, std::function<absl::Status(int64_t batch)> check);

}  // namespace lazuli
