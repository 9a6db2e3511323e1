#pragma once

#include "lazuli/backends/gpu/driver.h"
#include "lazuli/backends/opencl/handles.h"

namespace lazuli::opencl {

/// Through CLBlast.
absl::Status enqueue_gemm(cl_command_queue queue, const gpu::Gemm& gemm);

}  // namespace lazuli::opencl
