#include "lazuli/device/host_memory.h"

#include <unistd.h>

#include <algorithm>

#include "lazuli/device/status.h"
#include "lazuli/device/text.h"

namespace lazuli {

absl::StatusOr<HostMemory> allocate_host_memory(int64_t bytes) {
  static const int64_t installed = int64_t{sysconf(_SC_PHYS_PAGES)} * sysconf(_SC_PAGESIZE);
  void* memory = nullptr;
  if (bytes <= installed) memory = std::aligned_alloc(kAlignment, round_up(std::max<int64_t>(bytes, 1), kAlignment));
  if (memory == nullptr) return out_of_memory(static_cast<double>(bytes));
  return HostMemory(static_cast<std::byte*>(memory));
}

absl::Status out_of_memory(double bytes) {
  return error(absl::StatusCode::kResourceExhausted, "%s does not fit in memory", bytes_text(bytes));
}

}  // namespace lazuli
