// Checks that the back end can run what decomposition has left, and changes nothing. It names the first type, kernel or
// opcode that the back end lacks, or a temporary that is too large. For example, on a device without tanh:
//
//     map [batch, 6] for Unary
//       v0 = tanh("x")        =>    Unary needs the opcode tanh, which loops:0 lacks
//       %1 = v0
#pragma once

#include <absl/status/status.h>

#include "lazuli/device/kernel/plan.h"

namespace lazuli {

/// A missing type, opcode or attention kernel is Unimplemented. A missing kernel of the six that every back end must
/// have is FailedPrecondition.
absl::Status check_support(const Plan& plan, const OperationList& operations, const Limits& limits);

}  // namespace lazuli
