// What the parts of the fake share.
#pragma once

#include <cuda_runtime_api.h>

#include <cstddef>
#include <functional>

#include "lazuli/tests/cuda/fake/fake.h"

namespace lazuli::fake {

/// What stands for machine code or PTX is the source again, after a comment of this form with its target.
inline constexpr const char* kMachineCodeHeader = "// sm_%d\n";
inline constexpr const char* kPtxHeader = "// compute_%d\n";

/// Aborts with `rule` unless it `holds`.
void require(bool holds, const char* rule);

/// A thread that has none gets device 0, and a context on it.
int current_device();
/// Whether the bytes lie within one allocation of the current device.
bool is_on_device(const void* start, size_t bytes);

using Work = std::function<void()>;
/// Adds to the stream, or to the graph that it is capturing.
void enqueue(cudaStream_t stream, Work work);
void enqueue_kernel(cudaStream_t stream, Work work);
bool has_had_kernels(cudaStream_t stream);
bool is_any_capturing();
/// Whether the stream is in a capture that another thread has spoilt, in which every call fails.
bool is_in_spoilt_capture(cudaStream_t stream);
/// What calls do that wait for the whole device.
void finish_all();

/// A base that counts an object among Controls::live_handles.
struct Counted {
  Counted() { ++controls().live_handles; }
  Counted(const Counted&) = delete;
  Counted& operator=(const Counted&) = delete;
  ~Counted() { --controls().live_handles; }
};

}  // namespace lazuli::fake
