#pragma once

#include <optional>

#include "lazuli/device/runtime/backend.h"

namespace lazuli::reference {

/// Runs a kernel of `plan` on host memory. Only a check returns a fault.
std::optional<Fault> run_kernel(const Kernel& kernel, const Plan& plan, const Launch& launch);

/// Whether running `kernel` takes a double for each element of its output tensor.
bool sums_whole_output(const Kernel& kernel);

}  // namespace lazuli::reference
