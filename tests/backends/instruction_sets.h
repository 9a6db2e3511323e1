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

/// Compares the outputs and gradients on each of them, with three threads, with those of the reference at -O0.
inline void check_each_instruction_set(const Graph& graph, const Arrays& data, double tolerance = 2e-5) {
  static const std::vector<Device> devices = cpu_of_each_instruction_set(3);
  const Arrays expected = must(Setup{on_reference().device, false}.evaluate(graph, data));
  for (const Device& device : devices) {
    CAPTURE(device.description());
    check_arrays(must(Setup{device}.evaluate(graph, data)), expected, tolerance);
  }
}

}  // namespace lazuli::testing
