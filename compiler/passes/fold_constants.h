// Computes each elementwise operation whose inputs are all constants. A constant has one value in all its elements.
//
//   a = Constant(16)          =>      y = Constant(4)
//   y = Unary(sqrt) a
#pragma once

#include <absl/status/statusor.h>

#include "lazuli/compiler/rewrite/computation.h"

namespace lazuli {

absl::StatusOr<Computation> fold_constants(const Computation& source, const CompileMode& mode);

}  // namespace lazuli
