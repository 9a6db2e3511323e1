#include "lazuli/backends/cuda/handles.h"

#include "lazuli/base/status.h"

namespace lazuli::cuda {

absl::Status checked(const char* call, cudaError_t code) {
  if (code == cudaSuccess) return absl::OkStatus();
  return error(absl::StatusCode::kInternal, "%s failed: %s", call, cudaGetErrorString(code));
}

absl::StatusOr<OwnedEvent> make_event(unsigned flags) {
  cudaEvent_t event = nullptr;
  LZ_RETURN_IF_ERROR(checked("cudaEventCreateWithFlags", cudaEventCreateWithFlags(&event, flags)));
  return OwnedEvent(event);
}

absl::StatusOr<OwnedStream> make_stream() {
  cudaStream_t stream = nullptr;
  LZ_RETURN_IF_ERROR(checked("cudaStreamCreateWithFlags", cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking)));
  return OwnedStream(stream);
}

absl::StatusOr<DeviceMemory> allocate_on_device(size_t bytes) {
  void* memory = nullptr;
  LZ_RETURN_IF_ERROR(checked("cudaMalloc", cudaMalloc(&memory, bytes)));
  return DeviceMemory(memory);
}

absl::StatusOr<PinnedMemory> allocate_pinned(size_t bytes) {
  void* memory = nullptr;
  LZ_RETURN_IF_ERROR(checked("cudaMallocHost", cudaMallocHost(&memory, bytes)));
  return PinnedMemory(memory);
}

}  // namespace lazuli::cuda
