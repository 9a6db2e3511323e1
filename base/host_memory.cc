#include "lazuli/base/host_memory.h"

#include <algorithm>
#include <cmath>

#include "lazuli/base/platform/memory.h"
#include "lazuli/base/status.h"
#include "lazuli/base/text.h"

namespace lazuli {
namespace {

/// Huge pages spare a large tensor most address translations, and let the prefetcher run on across it.
int64_t alignment_for(double bytes) {
  return 2 * bytes >= platform::kHugePageBytes ? platform::kHugePageBytes : kAlignment;
}

}  // namespace

void FreeHostMemory::operator()(void* memory) const { platform::free_aligned(memory); }

double host_allocation_bytes(double bytes) {
  const auto alignment = static_cast<double>(alignment_for(bytes));
  return std::ceil(bytes / alignment) * alignment;
}

absl::StatusOr<HostMemory> allocate_host_memory(int64_t bytes) {
  static const int64_t installed = platform::physical_memory_bytes();
  if (bytes > installed) return out_of_memory(static_cast<double>(bytes));

  const int64_t alignment = alignment_for(static_cast<double>(bytes));
  const int64_t size = round_up(std::max<int64_t>(bytes, 1), alignment);
  void* const memory = platform::allocate_aligned(size, alignment);
  if (memory == nullptr) return out_of_memory(static_cast<double>(bytes));
  return HostMemory(static_cast<std::byte*>(memory));
}

absl::Status out_of_memory(double bytes) {
  return error(absl::StatusCode::kResourceExhausted, "%s does not fit in memory", bytes_text(bytes));
}

}  // namespace lazuli
