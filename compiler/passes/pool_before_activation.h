// Applies an activation after a max pool instead of before it, and so to fewer values.
//
//   a = relu x                =>      p = max_pool2d x
//   y = max_pool2d a                  y = relu p
//
// The activation is relu, crelu or clamp, and nothing else uses its result. These never decrease, so the maximum is the
// same. They have no slope where they make different values equal, so the gradient is the same too.
#pragma once

#include <absl/status/statusor.h>

#include "lazuli/compiler/rewrite/computation.h"

namespace lazuli {

absl::StatusOr<Computation> pool_before_activation(const Computation& source, const CompileMode& mode);

}  // namespace lazuli
