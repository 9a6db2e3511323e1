#pragma once

#include <cublas_v2.h>

#include "lazuli/backends/cuda/handles.h"
#include "lazuli/backends/gpu/runtime/driver.h"

namespace lazuli::cuda {

/// GEMMs by cuBLAS, on a stream that outlives this. The first one starts cuBLAS, so it must not be part of a graph
/// capture.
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
