#pragma once

#include "lazuli/device/kernel/host_operations.h"
#include "lazuli/device/runtime/host_step.h"

namespace lazuli {

/// Plans the body once, and launches it for each step with other addresses. The host waits for the device between two
/// steps only if the body decides when the loop ends.
absl::StatusOr<std::unique_ptr<HostStep>> make_loop_step(const HostStep::Context& context, const Loop& loop);

}  // namespace lazuli
