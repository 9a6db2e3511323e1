// Automatic differentiation: replaces each gradient node with the operations that compute it.
//
//   y = Unary(exp) x                  y = Unary(exp) x
//   g = gradient y, x         =>      d = UnaryBackward(exp) x, y, 1
//                                     g = Identity d
//
// All gradients of one tensor share one backward sweep. The graph is rewritten in order, so the gradient nodes before
// one have become ordinary operations when it is reached. That is all that a gradient of a gradient needs.
#pragma once

#include <absl/status/statusor.h>

#include "lazuli/compiler/rewrite/computation.h"

namespace lazuli {

absl::StatusOr<Computation> expand_gradients(const Computation& source, const CompileMode& mode);

}  // namespace lazuli
