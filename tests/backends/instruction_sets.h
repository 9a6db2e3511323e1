#pragma once

#include "lazuli/backends/cpu/cpu_backend.h"
#include "lazuli/tests/support/testing.h"

namespace lazuli::testing {

/// A CPU device for each instruction set that this machine has and the library was compiled for.
inline std::vector<Device> cpu_of_each_instruction_set(int threads) {
  std::vector<Device> devices;
  for (const cpu::InstructionSet set : cpu::usable_instruction_sets()) {
    devices.emplace_back(must(cpu::open_backend(threads, set)));
  }
  REQUIRE(!devices.empty());
  return devices;
}

}  // namespace lazuli::testing
