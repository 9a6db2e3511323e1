#pragma once

#include <memory>

#include "lazuli/backends/cuda/handles.h"
#include "lazuli/backends/gpu/runtime/driver.h"

namespace lazuli::cuda {

/// Implements Driver::record: captures what `enqueue` puts on `stream` as a CUDA graph, which replays on that stream.
/// Another thread can invalidate a capture, for instance by synchronising the whole device.
absl::StatusOr<std::unique_ptr<gpu::Recording>> capture_graph(cudaStream_t stream,
                                                              absl::FunctionRef<absl::Status()> enqueue);

}  // namespace lazuli::cuda
