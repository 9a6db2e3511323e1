// Convolutions of 3 × 3 by Winograd's F(2 × 2, 3 × 3), which takes 16 multiplications for a patch of four results
// instead of 36. It would turn an infinity into NaN, so an input that is not of moderate size is convolved directly.
#pragma once

#include <absl/status/statusor.h>

#include "lazuli/export_c/kernel_function.h"

namespace lazuli::export_c {

/// Such a convolution has no padding, and so is also a matmul.
bool suits_winograd(const Kernel& kernel);

/// For such a kernel. It writes nothing, and returns false, unless the filter is a weight of moderate size.
absl::StatusOr<bool> try_winograd(KernelFunction& function);

}  // namespace lazuli::export_c
