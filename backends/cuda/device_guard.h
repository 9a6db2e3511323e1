// The NCCL transport includes this too, so it needs nothing but the CUDA toolkit and base/platform.
#pragma once

#include <cuda.h>
#include <cuda_runtime_api.h>

#include <string>

#include "lazuli/base/platform/libraries.h"

namespace lazuli::cuda {

/// Makes a device current on the calling thread, and at its end puts back whatever was current before.
///
/// It puts back the context, and not the device. A thread that has no context counts as being on device 0, and since
/// CUDA 12 cudaSetDevice(0) would create one there, at several hundred megabytes for each process of the machine.
class DeviceGuard {
 public:
  explicit DeviceGuard(int device) {
    if (driver().get_current != nullptr) driver().get_current(&callers_context_);
    status_ = cudaSetDevice(device);
  }
  DeviceGuard(const DeviceGuard&) = delete;
  DeviceGuard& operator=(const DeviceGuard&) = delete;
  ~DeviceGuard() {
    if (driver().set_current != nullptr) driver().set_current(callers_context_);
  }

  /// Whether the device has become current.
  cudaError_t status() const { return status_; }

 private:
  struct DriverCalls {
    decltype(&cuCtxGetCurrent) get_current = nullptr;
    decltype(&cuCtxSetCurrent) set_current = nullptr;
  };

  /// Finds the driver API's calls for contexts, which the CUDA runtime lacks. The driver is opened at run time instead
  /// of being linked, so that this code still loads on a machine without one, and can report that.
  static const DriverCalls& driver() {
    static const DriverCalls calls = []() -> DriverCalls {
      std::string reason;
      void* const library = platform::open_library("libcuda.so.1", reason);
      if (library == nullptr) return {};
      return {reinterpret_cast<decltype(&cuCtxGetCurrent)>(platform::find_symbol(library, "cuCtxGetCurrent")),
              reinterpret_cast<decltype(&cuCtxSetCurrent)>(platform::find_symbol(library, "cuCtxSetCurrent"))};
    }();
    return calls;
  }

  CUcontext callers_context_ = nullptr;
  cudaError_t status_ = cudaSuccess;
};

}  // namespace lazuli::cuda
