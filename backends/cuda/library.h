// From source to loaded kernels.
#pragma once

#include <memory>
#include <string>

#include "lazuli/backends/gpu/runtime/driver.h"

namespace lazuli::cuda {

/// What NVRTC compiles for.
struct Target {
  /// 90 for compute capability 9.0.
  int architecture = 0;
  /// Whether the result is PTX, which the driver compiles on loading, and not machine code.
  bool is_ptx = false;
};

/// Machine code for a card that NVRTC knows, and for a newer one PTX of the latest architecture before it.
absl::StatusOr<Target> choose_target(int architecture_of_card);

/// It needs no device.
absl::StatusOr<std::string> compile_image(const std::string& source, const Target& target);
/// "NVRTC 13.0".
std::string compiler_version();

absl::StatusOr<std::unique_ptr<gpu::Library>> load_image(std::string image);

}  // namespace lazuli::cuda
