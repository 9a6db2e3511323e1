// A fake for the CUDA runtime, cuBLAS and cuDNN, which the CUDA back end's own objects are linked against.
//
// It has two devices. Work is put off until the host waits for it, so a missing wait gives wrong results. Generated
// source goes through the real NVRTC, for sm_80 and sm_90, and is then compiled for the host and run there. A call that
// NVIDIA's documentation forbids aborts, and cuBLAS is no more accurate than it has to be. One thread uses it at a
// time.
#pragma once

#include <array>
#include <cstdint>
#include <vector>

namespace lazuli::fake {

/// Where NCCL fails on this rank, while the other waits for it.
enum class NcclFault : uint8_t { kNone, kInitialization, kEnqueueing, kNetwork };

enum class CudnnState : uint8_t { kMissing, kRight, kWrong, kDeclinesLargeBatches };

/// What a test can set, and what it can see.
struct Controls {
  bool has_driver = true;
  /// Of the card: 90 for compute capability 9.0.
  int architecture = 90;
  /// The grid is small, so that launches have to be split.
  int max_grid = 50;
  int max_block = 1024;
  /// Blocks run in no promised order.
  bool runs_last_block_first = true;
  CudnnState cudnn = CudnnState::kMissing;
  int64_t memory_limit = int64_t{1} << 32;
  /// As when another thread waits for the whole device.
  bool spoils_captures = false;
  /// Whether cublasCreate reports a lack of memory as CUBLAS_STATUS_NOT_INITIALIZED. The real one has both ways.
  bool blas_hides_lack_of_memory = false;
  /// It happens once.
  NcclFault nccl_fault = NcclFault::kNone;

  /// For each device, whether the process has made a context on it.
  std::array<bool, 2> has_context = {};
  int64_t device_bytes = 0;
  int64_t pinned_bytes = 0;
  /// Streams, events, graphs, libraries, cuBLAS handles and NCCL communicators.
  int64_t live_handles = 0;
  int64_t compilations = 0;
  /// Kernels and GEMMs that the host has enqueued one by one, and those that have run in any way.
  int64_t launches = 0;
  int64_t kernels_run = 0;
  int64_t captures_begun = 0;
  int64_t captures = 0;
  int64_t replays = 0;
  int64_t downloads = 0;
  int64_t cudnn_calls = 0;
  /// For each all-reduce, `kernels_run` when it was asked for.
  std::vector<int64_t> kernels_before_sums;
  /// Bytes sent to the device on a stream that has never had a kernel, and so need not wait for one.
  int64_t bytes_beside_kernels = 0;
  bool last_product_was_tf32 = false;
  bool last_library_was_ptx = false;
};

Controls& controls();

}  // namespace lazuli::fake
