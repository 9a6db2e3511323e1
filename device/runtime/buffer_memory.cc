#include "lazuli/device/runtime/buffer_memory.h"

#include <algorithm>

#include "lazuli/base/status.h"

namespace lazuli {

absl::Status BufferMemory::make_own(const std::shared_ptr<Backend>& backend) {
  const std::scoped_lock lock(copying_);
  if (own_ != nullptr || file() == nullptr) return absl::OkStatus();
  LZ_RETURN_IF_ERROR(file()->check_unchanged());
  LZ_ASSIGN_OR_RETURN(own_, upload_mapped(backend, mapped_));
  handle_ = own_.get();
  return absl::OkStatus();
}

absl::StatusOr<std::shared_ptr<void>> upload_mapped(const std::shared_ptr<Backend>& backend,
                                                    std::span<const std::byte> mapped) {
  LZ_ASSIGN_OR_RETURN(std::shared_ptr<void> memory, allocate_shared(backend, std::ssize(mapped)));
  LZ_ASSIGN_OR_RETURN(const std::unique_ptr<Queue> queue, backend->make_queue());
  constexpr int64_t kPieceBytes = 4 << 20;
  for (int64_t offset = 0; offset < std::ssize(mapped); offset += kPieceBytes) {
    const auto piece = mapped.subspan(offset, std::min(kPieceBytes, std::ssize(mapped) - offset));
    LZ_RETURN_IF_ERROR(queue->upload({memory.get(), offset}, piece));
    platform::release_mapped_pages(mapped.first(offset + piece.size()));
  }
  LZ_RETURN_IF_ERROR(queue->wait().status());
  return memory;
}

}  // namespace lazuli
