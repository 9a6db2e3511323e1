// A stand-in for the CUDA runtime and cuBLAS, which the CUDA back end's own objects are linked against.
//
// It has two devices. Work is put off until the host waits for it, so a missing wait gives wrong results. Generated
// source goes through the real NVRTC, for sm_80 and sm_90, and is then compiled for the host and run there. A call that
// NVIDIA's documentation forbids aborts. One thread uses it at a time.
#pragma once

#include <cstdint>

namespace lazuli::stand_in {

/// What a test can set, and what it can see.
struct Controls {
  bool has_driver = true;
  int64_t memory_limit = int64_t{1} << 32;
  /// As when another thread waits for the whole device.
  bool spoils_captures = false;

  int64_t device_bytes = 0;
  int64_t pinned_bytes = 0;
  /// Streams, events, graphs, libraries and cuBLAS handles.
  int64_t live_handles = 0;
  int64_t compilations = 0;
  /// Kernels and products that the host has enqueued one by one, and those that have run in any way.
  int64_t launches = 0;
  int64_t kernels_run = 0;
  int64_t captures = 0;
  int64_t replays = 0;
  /// Bytes sent to the device on a stream that has never had a kernel, and so need not wait for one.
  int64_t bytes_beside_kernels = 0;
  bool last_product_was_tf32 = false;
};

Controls& controls();

}  // namespace lazuli::stand_in
