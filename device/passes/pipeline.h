// From DeviceOperations to a Plan. pipeline.cc has the list of kernel passes, and each pass has a header that shows
// what it does.
#pragma once

#include <absl/status/statusor.h>

#include <string>
#include <string_view>
#include <vector>

#include "lazuli/device/kernel/plan.h"

namespace lazuli {

/// Checks the operations, records their kernels, fuses and schedules them, and plans the memory. Unless `optimize` is
/// set, each kernel has a phase of its own, and each tensor memory of its own. What is beyond `limits` is decomposed
/// where it can be, and is otherwise Unimplemented.
absl::StatusOr<Plan> make_plan(const OperationList& operations, const Limits& limits, bool optimize);

/// The passes of make_plan, in their order. No name stands twice.
std::vector<std::string_view> kernel_pass_names();

/// The listing of the kernels as `pass` leaves them. An optimisation changes nothing unless `optimize` is set.
absl::StatusOr<std::string> list_kernels_after(std::string_view pass, const OperationList& operations,
                                               const Limits& limits, bool optimize);

}  // namespace lazuli
