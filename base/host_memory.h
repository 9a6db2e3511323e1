// Large allocations on the host, which fail as a Status.
#pragma once

#include <absl/status/statusor.h>

#include <cstddef>
#include <cstdint>
#include <memory>

namespace lazuli {

/// The alignment of every allocation and of every tensor in an arena. It is a cache line, and the widest vector.
inline constexpr int64_t kAlignment = 64;

constexpr int64_t divide_up(int64_t value, int64_t unit) { return (value + unit - 1) / unit; }
constexpr int64_t round_up(int64_t value, int64_t unit) { return divide_up(value, unit) * unit; }

struct FreeHostMemory {
  void operator()(void* memory) const;
};
using HostMemory = std::unique_ptr<std::byte, FreeHostMemory>;

/// How much allocate_host_memory takes for a request of `bytes`.
double host_allocation_bytes(double bytes);

/// Returns uninitialised memory. A request for more than the machine has is refused, even if the system would
/// overcommit.
absl::StatusOr<HostMemory> allocate_host_memory(int64_t bytes);

absl::Status out_of_memory(double bytes);

}  // namespace lazuli
