// The CUDA runtime's C interface, with owners and Status values.
#pragma once

#include <absl/status/statusor.h>
#include <cuda_runtime_api.h>

#include <cstddef>

#include "lazuli/backends/gpu/owned.h"
#include "lazuli/device/plugin.h"

namespace lazuli::cuda {

using OwnedEvent = gpu::Owned<cudaEvent_t, cudaEventDestroy>;
using OwnedStream = gpu::Owned<cudaStream_t, cudaStreamDestroy>;
using DeviceMemory = gpu::Owned<void*, cudaFree>;
using PinnedMemory = gpu::Owned<void*, cudaFreeHost>;

/// Turns the `code` that `call` returned into a Status.
absl::Status checked(const char* call, cudaError_t code);

absl::StatusOr<OwnedEvent> make_event(unsigned flags);
/// Makes a non-blocking stream, which neither waits for the host program's default stream nor holds it up.
absl::StatusOr<OwnedStream> make_stream();
absl::StatusOr<DeviceMemory> allocate_on_device(size_t bytes);
absl::StatusOr<PinnedMemory> allocate_pinned(size_t bytes);

inline void* pointer_to(lz_address address) { return static_cast<std::byte*>(address.memory) + address.offset; }

}  // namespace lazuli::cuda
