#include "lazuli/backends/opencl/handles.h"

#include "lazuli/device/status.h"

namespace lazuli::opencl {
namespace {

/// Of the codes that a correct program can meet.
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

}  // namespace lazuli::opencl
