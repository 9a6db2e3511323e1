#pragma once

#include <array>

#include "lazuli/backends/cuda/handles.h"

namespace lazuli::cuda {

/// Uploads that take effect in the order of a stream, without waiting for the work before them.
///
/// Each piece is copied to pinned memory, and from there to a staging buffer on the device. That happens on a second
/// stream, while the main one is still computing. Only the short copy from the staging buffer to the destination has to
/// wait its turn on the main stream.
class Uploader {
 public:
  /// The stream outlives this, and is idle when this is destroyed.
  explicit Uploader(cudaStream_t stream) : stream_(stream) {}

  /// It blocks only when all slots are in use.
  absl::Status upload(void* to, const void* from, size_t bytes);

 private:
  struct Slot {
    PinnedMemory pinned;
    DeviceMemory staging;
    /// The piece has reached `staging`.
    OwnedEvent staged;
    /// It has reached its destination, so the slot is free again.
    OwnedEvent delivered;
  };

  /// Waits until the slot is free, or on its first use allocates it.
  absl::Status prepare(Slot& slot);
  absl::Status upload_piece(void* to, const void* from, size_t bytes);

  cudaStream_t stream_;
  OwnedStream copy_stream_;
  std::array<Slot, 32> slots_;
  size_t next_slot_ = 0;
};

}  // namespace lazuli::cuda
