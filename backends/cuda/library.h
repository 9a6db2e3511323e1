// From source to loaded kernels.
#pragma once

#include <memory>
#include <string>

#include "lazuli/backends/gpu/driver.h"

namespace lazuli::cuda {

/// Machine code from NVRTC, for an architecture such as "sm_90". It needs no device.
absl::StatusOr<std::string> compile_cubin(const std::string& source, const std::string& architecture);
/// "NVRTC 13.0".
std::string compiler_version();

absl::StatusOr<std::unique_ptr<gpu::Library>> load_cubin(std::string cubin);

}  // namespace lazuli::cuda
