#include "lazuli/backends/opencl/handles.h"

#include <absl/strings/match.h>

#include "lazuli/base/status.h"

namespace lazuli::opencl {
namespace {

/// Explains the codes that a correct program can meet. OpenCL has dozens of others, which get no text.
const char* meaning_of(cl_int code) {
  // clang-format off
  switch (code) {
    case CL_DEVICE_NOT_AVAILABLE: return ": the device is not available";
    case CL_COMPILER_NOT_AVAILABLE: return ": the driver has no compiler";
    case CL_MEM_OBJECT_ALLOCATION_FAILURE: return ": the device is out of memory";
    case CL_OUT_OF_RESOURCES: return ": the device is out of resources";
    case CL_OUT_OF_HOST_MEMORY: return ": the host is out of memory";
    case CL_BUILD_PROGRAM_FAILURE: return ": the driver's compiler refused the source";
    case CL_INVALID_BUFFER_SIZE: return ": the device has no buffers that large";
    default: return "";
  }
  // clang-format on
}

}  // namespace

absl::Status checked(const char* call, cl_int code) {
  if (code == CL_SUCCESS) return absl::OkStatus();
  return error(absl::StatusCode::kInternal, "%s failed with error %d%s", call, code, meaning_of(code));
}

absl::Status enqueue_zeros(cl_command_queue queue, cl_mem buffer, size_t offset, size_t bytes, cl_event* event) {
  const cl_int zero = 0;
  return checked("clEnqueueFillBuffer",
                 clEnqueueFillBuffer(queue, buffer, &zero, sizeof zero, offset, bytes, 0, nullptr, event));
}

absl::StatusOr<OwnedBuffer> make_buffer(cl_context context, cl_command_queue queue, size_t bytes) {
  // Buffers that have been released keep their memory until the work on them is done.
  LZ_RETURN_IF_ERROR(checked("clFinish", clFinish(queue)));
  cl_int code = CL_SUCCESS;
  OwnedBuffer buffer(clCreateBuffer(context, CL_MEM_READ_WRITE, bytes, nullptr, &code));

  // Drivers put off allocating until a buffer's first use, and may report a failure only in that command's event.
  cl_event first_use = nullptr;
  absl::Status status = checked("clCreateBuffer", code);
  if (status.ok()) status = enqueue_zeros(queue, buffer.get(), 0, sizeof(cl_int), &first_use);
  const OwnedEvent owner(first_use);
  if (status.ok()) status = checked("clWaitForEvents", clWaitForEvents(1, &first_use));
  if (status.ok()) return buffer;

  // Drivers differ in the code that they give for a lack of memory. plugin.h recognises it by the message's last words.
  if (absl::EndsWith(status.message(), "out of memory")) return status;
  return error(absl::StatusCode::kResourceExhausted, "%s; out of memory", status.message());
}

}  // namespace lazuli::opencl
