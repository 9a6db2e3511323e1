#include "lazuli/base/host_memory.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>

#include <cmath>
#include "lazuli/base/status.h"
#include "lazuli/base/text.h"

namespace lazuli {
namespace {

constexpr int64_t kHugePage = int64_t{2} << 20;

/// Huge pages spare a large tensor most address translations, and let the prefetcher run on across it.
int64_t alignment_for(double bytes) { return 2 * bytes >= kHugePage ? kHugePage : kAlignment; }

}  // namespace

double host_allocation_bytes(double bytes) {
  const auto alignment = static_cast<double>(alignment_for(bytes));
  return std::ceil(bytes / alignment) * alignment;
}

absl::StatusOr<HostMemory> allocate_host_memory(int64_t bytes) {
  static const int64_t installed = int64_t{sysconf(_SC_PHYS_PAGES)} * sysconf(_SC_PAGESIZE);
  if (bytes > installed) return out_of_memory(static_cast<double>(bytes));

  const int64_t alignment = alignment_for(static_cast<double>(bytes));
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
