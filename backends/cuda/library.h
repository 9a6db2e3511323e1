// Compiling CUDA source with NVRTC, and loading the result.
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

/// Chooses machine code for a card that NVRTC knows. For any other card it chooses PTX, of the latest architecture that
/// NVRTC knows and that is older than the card.
absl::StatusOr<Target> choose_target(int architecture_of_card);

/// Compiles `source` to a cubin or to PTX. It needs no device.
absl::StatusOr<std::string> compile_image(const std::string& source, const Target& target);
/// Returns a text such as "NVRTC 13.0".
std::string compiler_version();

/// Loads what compile_image has returned.
absl::StatusOr<std::unique_ptr<gpu::Library>> load_image(std::string image);

}  // namespace lazuli::cuda
