// The memory of the machine and of this process.
#pragma once

#include <cstdint>

namespace lazuli::platform {

inline constexpr int64_t kHugePageBytes = int64_t{2} << 20;

int64_t physical_memory_bytes();

/// Returns uninitialised memory, or null. Memory that is aligned to kHugePageBytes is backed by huge pages where
/// the system has them, as far as it fills whole ones.
void* allocate_aligned(int64_t bytes, int64_t alignment);
void free_aligned(void* memory);

/// The resident memory of this process, in bytes. Both numbers are 0 where the system does not tell.
struct ProcessMemory {
  static ProcessMemory now();

  double current = 0;
  double peak = 0;
};

}  // namespace lazuli::platform
