// OpenCL's C interface, with owners and Status values.
#pragma once

#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <absl/status/statusor.h>

#include <string>

#include "lazuli/backends/gpu/owned.h"

namespace lazuli::opencl {

using OwnedBuffer = gpu::Owned<cl_mem, clReleaseMemObject>;
using OwnedEvent = gpu::Owned<cl_event, clReleaseEvent>;
using OwnedKernel = gpu::Owned<cl_kernel, clReleaseKernel>;
using OwnedProgram = gpu::Owned<cl_program, clReleaseProgram>;
using OwnedQueue = gpu::Owned<cl_command_queue, clReleaseCommandQueue>;

/// Turns the `code` that `call` returned into a Status. It also takes CLBlast's codes, which extend OpenCL's.
absl::Status checked(const char* call, cl_int code);

/// Sets bytes to zero. Their offset and number are multiples of 4. `event` may be null.
absl::Status enqueue_zeros(cl_command_queue queue, cl_mem buffer, size_t offset, size_t bytes, cl_event* event);

/// Makes a buffer, and forces the driver to allocate its memory now. It first waits for all work on the queue.
absl::StatusOr<OwnedBuffer> make_buffer(cl_context context, cl_command_queue queue, size_t bytes);

/// A string from one of the clGet*Info functions, whose first arguments are `subject`. Empty on failure.
template <typename Query, typename... Subject>
std::string info_text(Query query, Subject... subject) {
  size_t size = 0;
  if (query(subject..., 0, nullptr, &size) != CL_SUCCESS) return "";
  std::string text(size, '\0');
  query(subject..., size, text.data(), nullptr);
  return text.substr(0, text.find('\0'));
}

/// Returns a property of the device, or a value of all zeros if the query fails.
template <typename T>
T device_info(cl_device_id device, cl_device_info name) {
  T value{};
  clGetDeviceInfo(device, name, sizeof value, &value, nullptr);  // NOLINT(bugprone-*): T may be a handle.
  return value;
}

}  // namespace lazuli::opencl
