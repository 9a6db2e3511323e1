// Puts an Identity between each tensor that a gradient is taken by and all its users. Later passes look through the
// operations that they know, and may skip a tensor, but a gradient has to find every path through its target. No
// pattern looks through an Identity. Inputs and parameters need none, since no pass replaces them.
//
//   h = relu x                        h = relu x
//   y = max_pool2d h          =>      t = Identity h
//   g = gradient y, h                 y = max_pool2d t
//                                     g = gradient y, t
#pragma once

#include <absl/status/statusor.h>

#include "lazuli/compiler/rewrite/computation.h"

namespace lazuli {

absl::StatusOr<Computation> isolate_gradient_targets(const Computation& source, const CompileMode& mode);

}  // namespace lazuli
