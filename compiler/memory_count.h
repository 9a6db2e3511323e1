// Adding up the memory that the parts of a Program take.
#pragma once

#include <cstdint>
#include <utility>

#include "lazuli/compiler/program.h"
#include "lazuli/device/runtime/runner.h"

namespace lazuli {

class MemoryCount {
 public:
  explicit MemoryCount(Device device) : device_(std::move(device)) {}

  void add_parameters(const Parameters& parameters, const Parameters& state);
  /// The segments of a program take turns in one arena, and with the same scratch memory.
  void add_segment(const Runner& runner, int64_t batch);
  void add_tail(const Runner& runner, int64_t batch);
  void add_working(double bytes) { use_.working += allocated(bytes); }
  void add_derived_weights(const Runner& runner);
  void add_input(double bytes);

  const MemoryUse& use() const { return use_; }

 private:
  /// What the device takes for a request of `bytes`.
  double allocated(double bytes) const;
  double bytes_of(const Parameters& tensors) const;
  double arena_of(const Runner& runner, int64_t batch) const;
  /// Adds the packed weights, and returns the scratch memory.
  double add_packed_weights(const Runner& runner, int64_t batch);

  Device device_;
  /// What the largest segment so far takes.
  double arena_ = 0;
  double scratch_ = 0;
  /// The parameters that lie in a file. Packing gives up about as much of them as it makes.
  double mapped_ = 0;
  MemoryUse use_;
};

}  // namespace lazuli
