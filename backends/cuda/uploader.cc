#include "lazuli/backends/cuda/uploader.h"

#include <algorithm>
#include <cstring>

#include "lazuli/base/status.h"

namespace lazuli::cuda {
namespace {

constexpr size_t kSlotBytes = size_t{2} << 20;
/// A piece this small is not staged, since copying it takes no longer than synchronising the two streams would.
constexpr size_t kDirectBytes = size_t{64} << 10;

absl::Status copy(void* to, const void* from, size_t bytes, cudaMemcpyKind kind, cudaStream_t stream) {
  return checked("cudaMemcpyAsync", cudaMemcpyAsync(to, from, bytes, kind, stream));
}

}  // namespace

absl::Status Uploader::upload(void* to, const void* from, size_t bytes) {
  for (size_t done = 0; done < bytes; done += kSlotBytes) {
    LZ_RETURN_IF_ERROR(upload_piece(static_cast<std::byte*>(to) + done, static_cast<const std::byte*>(from) + done,
                                    std::min(kSlotBytes, bytes - done)));
  }
  return absl::OkStatus();
}

absl::Status Uploader::prepare(Slot& slot) {
  if (slot.delivered != nullptr) return checked("cudaEventSynchronize", cudaEventSynchronize(slot.delivered.get()));
  if (copy_stream_ == nullptr) {
    LZ_ASSIGN_OR_RETURN(copy_stream_, make_stream());
  }
  LZ_ASSIGN_OR_RETURN(slot.pinned, allocate_pinned(kSlotBytes));
  LZ_ASSIGN_OR_RETURN(slot.staging, allocate_on_device(kSlotBytes));
  LZ_ASSIGN_OR_RETURN(slot.staged, make_event(cudaEventDisableTiming));
  LZ_ASSIGN_OR_RETURN(slot.delivered, make_event(cudaEventDisableTiming));
  return absl::OkStatus();
}

absl::Status Uploader::upload_piece(void* to, const void* from, size_t bytes) {
  Slot& slot = slots_[next_slot_];
  LZ_RETURN_IF_ERROR(prepare(slot));
  next_slot_ = (next_slot_ + 1) % slots_.size();

  std::memcpy(slot.pinned.get(), from, bytes);
  if (bytes <= kDirectBytes) {
    LZ_RETURN_IF_ERROR(copy(to, slot.pinned.get(), bytes, cudaMemcpyHostToDevice, stream_));
  } else {
    LZ_RETURN_IF_ERROR(copy(slot.staging.get(), slot.pinned.get(), bytes, cudaMemcpyHostToDevice, copy_stream_.get()));
    LZ_RETURN_IF_ERROR(checked("cudaEventRecord", cudaEventRecord(slot.staged.get(), copy_stream_.get())));
    LZ_RETURN_IF_ERROR(checked("cudaStreamWaitEvent", cudaStreamWaitEvent(stream_, slot.staged.get(), 0)));
    LZ_RETURN_IF_ERROR(copy(to, slot.staging.get(), bytes, cudaMemcpyDeviceToDevice, stream_));
  }
  return checked("cudaEventRecord", cudaEventRecord(slot.delivered.get(), stream_));
}

}  // namespace lazuli::cuda
