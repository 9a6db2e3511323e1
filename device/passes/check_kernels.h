// Checks what the DeviceOperations have recorded, and changes nothing. A user's own operation chooses its views and
// writes its formula, and no back end checks either as it runs.
//
// It refuses too many axes or points, a formula whose types do not agree, a sum of integers, and a view that leaves its
// tensor at any batch size. For example, where "x" is f32[4]:
//
//     map [4] for Shift
//       %1 = "x"@1            =>    Shift: a view reaches outside its tensor, which is f32[4]
#pragma once

#include <absl/status/status.h>

#include "lazuli/device/kernel/plan.h"

namespace lazuli {

/// An error starts with the name of the operation that recorded the kernel.
absl::Status check_kernels(const Plan& plan, const OperationList& operations);

}  // namespace lazuli
