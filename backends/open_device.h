// Opening a device by name.
#pragma once

#include <absl/status/statusor.h>

#include <string>
#include <string_view>
#include <vector>

#include "lazuli/device/device.h"

namespace lazuli {

struct DeviceOptions {
  /// The CPU's threads, the caller's included, so 1 starts none. 0 takes what affinity and the cgroup's quota allow.
  int threads = 0;
};

/// "cpu" is vectorised and threaded. "reference" is plain loops, slow and easy to trust.
absl::StatusOr<Device> open_device(std::string_view name = "cpu", const DeviceOptions& options = {});

struct DeviceListing {
  std::string name;
  /// The device's description, or why it cannot be opened.
  absl::StatusOr<std::string> description;
};

std::vector<DeviceListing> list_devices(const DeviceOptions& options = {});

}  // namespace lazuli
