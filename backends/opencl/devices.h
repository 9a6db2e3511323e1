// The devices of all OpenCL platforms.
#pragma once

#include <vector>

#include "lazuli/backends/gpu/runtime/driver.h"
#include "lazuli/backends/opencl/handles.h"

namespace lazuli::opencl {

/// GPUs come first, so that "opencl" is a GPU wherever there is one.
absl::StatusOr<std::vector<cl_device_id>> find_devices();

/// Returns the device's one context. It is never released, because CLBlast caches its compiled kernels by context.
absl::StatusOr<cl_context> context_of(cl_device_id device);

gpu::Traits traits_of(cl_device_id device);
gpu::Traits traits_of_typical_gpu();

}  // namespace lazuli::opencl
