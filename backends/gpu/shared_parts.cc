#include "lazuli/backends/gpu/shared_parts.h"

#include <bit>

#include "lazuli/base/status.h"

namespace lazuli::gpu {

std::shared_ptr<const CompiledFunction> SharedParts::find(const Key& key) const {
  const auto found = functions_.find(key);
  return found != functions_.end() ? found->second.lock() : nullptr;
}

void SharedParts::add(const Key& key, const std::shared_ptr<const CompiledFunction>& function) {
  std::erase_if(functions_, [](const auto& entry) { return entry.second.expired(); });
  functions_[key] = function;
}

absl::StatusOr<std::shared_ptr<void>> SharedParts::scratch(Driver& driver, int64_t bytes) {
  if (std::shared_ptr<void> known = scratch_.lock(); known != nullptr && bytes <= scratch_bytes_) return known;

  // Earlier programs keep theirs. With sizes that double, all of those together are smaller than this one.
  const auto rounded_bytes = static_cast<int64_t>(std::bit_ceil<uint64_t>(bytes));
  LZ_ASSIGN_OR_RETURN(void* const memory, driver.allocate(rounded_bytes));
  std::shared_ptr<void> owner(memory, [&driver](void* unused) { driver.release(unused); });
  scratch_ = owner;
  scratch_bytes_ = rounded_bytes;
  return owner;
}

}  // namespace lazuli::gpu
