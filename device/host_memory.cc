#include "lazuli/device/host_memory.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>

#include "lazuli/device/status.h"
#include "lazuli/device/text.h"

namespace lazuli {

absl::StatusOr<HostMemory> allocate_host_memory(int64_t bytes) {
  static const int64_t installed = int64_t{sysconf(_SC_PHYS_PAGES)} * sysconf(_SC_PAGESIZE);
  if (bytes > installed) return out_of_memory(static_cast<double>(bytes));

  // Huge pages spare a large tensor most address translations, and let the prefetcher run on across it.
  constexpr int64_t kHugePage = int64_t{2} << 20;
  const int64_t alignment = bytes >= kHugePage / 2 ? kHugePage : kAlignment;
  const int64_t size = round_up(std::max<int64_t>(bytes, 1), alignment);
  void* const memory = std::aligned_alloc(alignment, size);
  if (memory == nullptr) return out_of_memory(static_cast<double>(bytes));
  if (alignment == kHugePage) madvise(memory, size, MADV_HUGEPAGE);
  return HostMemory(static_cast<std::byte*>(memory));
}

absl::Status out_of_memory(double bytes) {
  return error(absl::StatusCode::kResourceExhausted, "%s does not fit in memory", bytes_text(bytes));
}

}  // namespace lazuli
