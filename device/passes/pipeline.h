// From DeviceOperations to a Plan.
#pragma once

#include "absl/status/statusor.h"
#include "lazuli/device/kernel/plan.h"

namespace lazuli {

/// Checks the operations, records their kernels, fuses and schedules them, and plans the memory. Unless `optimize` is
/// set, each kernel has a phase of its own, and each tensor memory of its own. What is beyond `limits` is decomposed
/// where it can be, and is otherwise Unimplemented.
absl::StatusOr<Plan> make_plan(const OperationList& operations, const Limits& limits, bool optimize);

}  // namespace lazuli
