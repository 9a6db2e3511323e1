#pragma once

#include <memory>
#include <string>

#include "lazuli/backends/gpu/runtime/driver.h"
#include "lazuli/backends/opencl/handles.h"

namespace lazuli::opencl {

using MadeLibrary = absl::StatusOr<std::unique_ptr<gpu::Library>>;

MadeLibrary build_library(cl_context context, cl_device_id device, const std::string& source);
MadeLibrary load_library(cl_context context, cl_device_id device, const std::string& binary);

}  // namespace lazuli::opencl
