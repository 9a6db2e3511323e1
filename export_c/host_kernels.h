// The algorithms that the library runs on the host, such as sorting, as C that allocates nothing.
#pragma once

#include <absl/status/status.h>

#include <span>

#include "lazuli/device/device_operation.h"
#include "lazuli/export_c/kernel_function.h"

namespace lazuli::export_c {

/// `shapes` are those of the operation's inputs, and then that of its output. It refuses an operation that it does not
/// know.
absl::Status write_host_kernel(KernelFunction& function, const DeviceOperation& operation,
                               std::span<const Shape> shapes);

}  // namespace lazuli::export_c
