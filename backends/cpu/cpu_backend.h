#pragma once

#include <absl/status/statusor.h>

#include <memory>

#include "lazuli/device/backend.h"

namespace lazuli::cpu {

/// The vectorised, threaded back end, on the best instruction set that the processor has. 0 threads is the default.
absl::StatusOr<std::shared_ptr<Backend>> open_backend(int threads);

}  // namespace lazuli::cpu
