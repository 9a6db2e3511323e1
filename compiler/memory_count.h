// Adding up the memory that the parts of a Program take.
#pragma once

#include <cstdint>
#include <utility>

#include "lazuli/compiler/program.h"
#include "lazuli/device/runtime/runner.h"

namespace lazuli {

class MemoryCount {
 public:
  MemoryCount(Device device, int64_t batch) : device_(std::move(device)), batch_(batch) {}

  void add_parameters(const Parameters& parameters, const Parameters& state);
  void add_runner(const Runner& runner);
  void add_derived_weights(const Runner& runner);
  void add_input(const TensorType& type);

  const MemoryUse& use() const { return use_; }

 private:
  /// What the device takes for a request of `bytes`.
  double allocated(double bytes) const;
  double bytes_of(const Parameters& tensors) const;
  void add_backend_memory(const Runner& runner, int64_t batch);

  Device device_;
  int64_t batch_;
  MemoryUse use_;
};

}  // namespace lazuli
