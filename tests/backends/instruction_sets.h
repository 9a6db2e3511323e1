#pragma once

#include <hwy/targets.h>

#include "lazuli/tests/support/testing.h"

namespace lazuli::testing {

/// A CPU device for each instruction set that this machine has and the library was compiled for.
inline std::vector<Device> cpu_of_each_instruction_set(int threads) {
  std::vector<Device> devices;
  for (const int64_t target : hwy::SupportedAndGeneratedTargets()) {
    hwy::SetSupportedTargetsForTest(target);
    const Device device = must(open_device("cpu", {.threads = threads}));
    if (std::ranges::count(devices, device.description(), &Device::description) == 0) devices.push_back(device);
  }
  hwy::SetSupportedTargetsForTest(0);
  return devices;
}

}  // namespace lazuli::testing
