// Common subexpression elimination (CSE): of nodes with equal operations and the same inputs, only the first stays.
//
//   a = Unary(exp) x                  a = Unary(exp) x
//   b = Unary(exp) x          =>      y = Binary(add) a, a
//   y = Binary(add) a, b
//
// It has to follow differentiation, to which equal nodes are different tensors with gradients of their own.
#pragma once

#include <absl/status/statusor.h>

#include "lazuli/compiler/rewrite/computation.h"

namespace lazuli {

absl::StatusOr<Computation> eliminate_common_subexpressions(const Computation& source, const CompileMode& mode);

}  // namespace lazuli
