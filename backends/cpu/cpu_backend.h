#pragma once

#include <absl/status/statusor.h>

#include <memory>

#include "lazuli/backends/cpu/instruction_set.h"
#include "lazuli/device/runtime/backend.h"

namespace lazuli::cpu {

/// The vectorised, threaded back end, by default on the best usable instruction set. 0 threads is the default number.
absl::StatusOr<std::shared_ptr<Backend>> open_backend(int threads, InstructionSet set = usable_instruction_sets()[0]);

}  // namespace lazuli::cpu
