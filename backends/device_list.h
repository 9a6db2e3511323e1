// What this machine has to run on, as `lazuli devices` and `lazuli --version` report it.
#pragma once

#include <string>
#include <vector>

#include "lazuli/backends/open_device.h"

namespace lazuli {

/// The instruction set that "cpu" uses on this machine, such as "AVX2".
std::string cpu_instruction_set();

struct DeviceListing {
  std::string name;
  /// The device's description, or why it cannot be opened.
  absl::StatusOr<std::string> description;
};

/// Lists every device, with an entry for each back end that has none.
std::vector<DeviceListing> list_devices(const DeviceOptions& options = {});

}  // namespace lazuli
