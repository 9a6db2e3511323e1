// A matmul in f32, on the runtime's micro-kernel. A convolution is one too, whose rows are its windows.
//
// One operand is packed into panels of 16 columns, whatever the width of the target's vectors. Weights are packed
// here, and anything else in each run. The other operand is read in place.
#pragma once

#include <absl/status/statusor.h>

#include "lazuli/export_c/kernel_function.h"

namespace lazuli::export_c {

inline constexpr int64_t kPanel = 16;

/// Writes nothing, and returns false, if the matmul is of another type or too thin.
absl::StatusOr<bool> try_tiled_matmul(KernelFunction& function);

}  // namespace lazuli::export_c
