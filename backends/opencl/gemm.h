#pragma once

#include <map>

#include "lazuli/backends/gpu/runtime/driver.h"
#include "lazuli/backends/opencl/handles.h"
#include "lazuli/backends/opencl/stopwatch.h"

namespace lazuli::opencl {

/// GEMMs by CLBlast, on a queue that outlives this.
class Blast {
 public:
  Blast(cl_device_id device, cl_context context, cl_command_queue queue)
      : device_(device), context_(context), queue_(queue) {}

  /// `stopwatch` may be null.
  absl::Status enqueue(const gpu::Gemm& gemm, Stopwatch* stopwatch);

 private:
  template <typename T>
  absl::Status enqueue_as(const gpu::Gemm& gemm, Stopwatch* stopwatch);
  /// Runs one strided batched GEMM for the whole stack. Its kernel reads the matrices in place.
  template <typename T>
  absl::Status enqueue_small(const gpu::Gemm& gemm, Stopwatch* stopwatch);
  /// Runs one GEMM for each matrix, with CLBlast's faster "indirect" kernel. That works on padded copies in
  /// `temporary_`.
  template <typename T>
  absl::Status enqueue_large(const gpu::Gemm& gemm, Stopwatch* stopwatch);

  template <typename T>
  absl::StatusOr<bool> is_large(const gpu::Gemm& gemm);
  absl::Status reserve_temporary(size_t bytes);

  cl_device_id device_;
  cl_context context_;
  cl_command_queue queue_;
  /// Scratch memory for CLBlast, which would otherwise allocate for every large GEMM. It only grows.
  OwnedBuffer temporary_;
  size_t temporary_bytes_ = 0;
  /// For each type that has been used, the m·n·k from which CLBlast changes to its kernels for large matrices.
  std::map<DType, double> min_large_sizes_;
};

}  // namespace lazuli::opencl
