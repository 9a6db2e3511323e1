#pragma once

#include <memory>

#include "lazuli/backends/cuda/handles.h"
#include "lazuli/backends/gpu/runtime/driver.h"

namespace lazuli::cuda {

/// Convolutions by cuDNN, on a stream that outlives this. The calls are those of gpu::Driver.
class Cudnn {
 public:
  /// Null unless cuDNN 9 is installed, and its headers were there when this was built.
  static std::unique_ptr<Cudnn> load(cudaStream_t stream, bool allow_tf32);
  virtual ~Cudnn() = default;

  /// It starts cuDNN and allocates, so it must not be part of a graph capture.
  virtual absl::Status prepare(const gpu::Convolution& convolution) = 0;
  virtual absl::Status convolve(const gpu::Convolution& convolution) = 0;
};

}  // namespace lazuli::cuda
