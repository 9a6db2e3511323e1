#pragma once

#include <optional>

#include "lazuli/device/runtime/backend.h"

namespace lazuli::reference {

/// Runs a kernel of `plan` on host memory. Only a check returns a fault.
std::optional<Fault> run_kernel(const Kernel& kernel, const Plan& plan, const Launch& launch);

}  // namespace lazuli::reference
