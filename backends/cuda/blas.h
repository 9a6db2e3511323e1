#pragma once

#include <cublas_v2.h>

#include "lazuli/backends/cuda/handles.h"
#include "lazuli/backends/gpu/driver.h"

namespace lazuli::cuda {

/// Matrix products on a stream that outlives it. cuBLAS starts with the first, so that one must not be captured.
class Blas {
 public:
  Blas(cudaStream_t stream, bool allow_tf32) : stream_(stream), allow_tf32_(allow_tf32) {}

  absl::Status gemm(const gpu::Gemm& gemm);

 private:
  using OwnedHandle = gpu::Owned<cublasHandle_t, cublasDestroy>;

  absl::Status start();

  cudaStream_t stream_;
  bool allow_tf32_;
  DeviceMemory workspace_;
  OwnedHandle handle_;
};

}  // namespace lazuli::cuda
