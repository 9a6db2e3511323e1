#pragma once

#include <memory>

#include "lazuli/backends/cuda/handles.h"
#include "lazuli/backends/gpu/runtime/driver.h"

namespace lazuli::cuda {

/// Driver::record, as a CUDA graph that replays on `stream`. Another thread can spoil a capture, by waiting for the
/// whole device for instance.
absl::StatusOr<std::unique_ptr<gpu::Recording>> capture_graph(cudaStream_t stream,
                                                              absl::FunctionRef<absl::Status()> enqueue);

}  // namespace lazuli::cuda
