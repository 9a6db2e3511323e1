#include "lazuli/base/host_memory.h"

#include <absl/base/dynamic_annotations.h>

#include <algorithm>
#include <atomic>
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

/// How far into its block an allocation starts. If large tensors all started at a huge page, a loop over several of
/// them would meet the same cache sets in each: Adam's update then takes 1.7 times as long. So they take turns at eight
/// offsets.
int64_t next_offset(int64_t alignment) {
  constexpr int64_t kOffsetStep = 85 * kAlignment;
  static std::atomic<uint32_t> large_allocations = 0;
  return kAlignment + (alignment == kAlignment ? 0 : large_allocations++ % 8 * kOffsetStep);
}

/// The block's own address is kept just before the allocation.
void*& block_of(void* memory) { return static_cast<void**>(memory)[-1]; }

/// These tell AddressSanitizer whether [begin, end) may be touched, so that it reports an access before an allocation.
void poison([[maybe_unused]] const void* begin, [[maybe_unused]] const void* end) {
  ABSL_ANNOTATE_CONTIGUOUS_CONTAINER(begin, end, /*old_mid=*/end, /*new_mid=*/begin);
}
void unpoison([[maybe_unused]] const void* begin, [[maybe_unused]] const void* end) {
  ABSL_ANNOTATE_CONTIGUOUS_CONTAINER(begin, end, /*old_mid=*/begin, /*new_mid=*/end);
}

}  // namespace

void FreeHostMemory::operator()(void* memory) const {
  if (memory == nullptr) return;
  unpoison(static_cast<std::byte*>(memory) - kAlignment, memory);
  platform::free_aligned(block_of(memory));
}

double host_allocation_bytes(double bytes) {
  const auto alignment = static_cast<double>(alignment_for(bytes));
  return std::ceil(bytes / alignment) * alignment;
}

absl::StatusOr<HostMemory> allocate_host_memory(int64_t bytes) {
  static const int64_t installed = platform::physical_memory_bytes();
  if (bytes > installed) return out_of_memory(static_cast<double>(bytes));

  const int64_t alignment = alignment_for(static_cast<double>(bytes));
  const int64_t size = round_up(std::max<int64_t>(bytes, 1), alignment);
  const int64_t offset = next_offset(alignment);
  void* const block =
      platform::allocate_aligned(std::max(size, offset + round_up(std::max<int64_t>(bytes, 1), kAlignment)), alignment);
  if (block == nullptr) return out_of_memory(static_cast<double>(bytes));

  std::byte* const memory = static_cast<std::byte*>(block) + offset;
  block_of(memory) = block;
  poison(block, memory);
  return HostMemory(memory);
}

absl::Status out_of_memory(double bytes) {
  return error(absl::StatusCode::kResourceExhausted, "%s does not fit in memory", bytes_text(bytes));
}

}  // namespace lazuli
