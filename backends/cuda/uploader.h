#pragma once

#include <array>

#include "lazuli/backends/cuda/handles.h"

namespace lazuli::cuda {

/// Uploads that take effect in the order of a stream, without waiting for the work before them.
///
/// A piece goes into pinned memory, and crosses the bus into a landing area on a stream of its own, while the main
/// stream is still computing. Only the short copy from there to its place has to wait its turn.
class Uploader {
 public:
  /// The stream outlives this, and is idle when this is destroyed.
  explicit Uploader(cudaStream_t stream) : stream_(stream) {}

  /// It blocks only when all slots are in use.
  absl::Status upload(void* to, const void* from, size_t bytes);

 private:
  struct Slot {
    PinnedMemory pinned;
    DeviceMemory landing;
    OwnedEvent landed;
    OwnedEvent delivered;
  };

  absl::Status prepare(Slot& slot);
  absl::Status upload_piece(void* to, const void* from, size_t bytes);

  cudaStream_t stream_;
  OwnedStream bus_stream_;
  std::array<Slot, 32> slots_;
  size_t next_slot_ = 0;
};

}  // namespace lazuli::cuda
