// Has the users of a copy read its input. Identity and StopGradient matter only to differentiation, which is done by
// now.
//
//   c = StopGradient x        =>      y = Unary(exp) x
//   y = Unary(exp) c
#pragma once

#include <absl/status/statusor.h>

#include "lazuli/compiler/rewrite/computation.h"

namespace lazuli {

absl::StatusOr<Computation> remove_copies(const Computation& source, const CompileMode& mode);

}  // namespace lazuli
