#pragma once

#include <absl/functional/function_ref.h>

#include <string>
#include <vector>

#include "lazuli/lazuli.h"

namespace lazuli::executor {

struct DeviceFlags {
  std::string name = "cpu";
  std::vector<std::string> plugins;
  DeviceOptions options;
  std::string trace;
};

absl::Status load_plugins(const DeviceFlags& flags);

/// Opens the device, runs `command` on it, and reports the profile if one is wanted, even after an error.
absl::Status with_device(const DeviceFlags& flags, absl::FunctionRef<absl::Status(const Device&)> command);

}  // namespace lazuli::executor
