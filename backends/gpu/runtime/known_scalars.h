#pragma once

#include <cstring>
#include <span>
#include <utility>
#include <vector>

#include "lazuli/device/plugin.h"

namespace lazuli::gpu {

/// A step's scalar results come to the host with its status. They are kept here until the device is given other work,
/// so that reading the loss costs no second round trip.
class KnownScalars {
 public:
  /// For each call that may change the device's memory.
  void forget() {
    source_ = nullptr;
    scalars_.clear();
  }

  /// Notes that the device's latest work is that of this program.
  void expect_from(const void* program) { source_ = program; }

  /// Each value is at the start of its word.
  void receive(const void* program, std::span<const lz_address> addresses, std::span<const int64_t> words) {
    if (program != std::exchange(source_, nullptr)) return;
    for (size_t i = 0; i < addresses.size(); ++i) scalars_.emplace_back(addresses[i], words[i]);
  }

  /// Does what a download would, if it can, and says so.
  bool read(void* to, lz_address from, int64_t bytes) const {
    for (const auto& [address, word] : scalars_) {
      if (address.memory != from.memory || address.offset != from.offset || bytes > int64_t{sizeof word}) continue;
      std::memcpy(to, &word, bytes);
      return true;
    }
    return false;
  }

 private:
  const void* source_ = nullptr;
  std::vector<std::pair<lz_address, int64_t>> scalars_;
};

}  // namespace lazuli::gpu
