// Convolutions on the driver's library, which is cuDNN. It wants the filter in an order of its own, so a generated pass
// copies that to or from scratch memory.
#pragma once

#include "lazuli/backends/gpu/codegen/routine.h"

namespace lazuli::gpu {

/// Whether the kernel has the form of a Convolution, apart from an epilogue, and at least this many weights.
bool suits_library(const lz_kernel& kernel, int64_t min_weights);

/// For such a kernel without an epilogue. It is empty if the context's assumptions rule the library out.
Routine library_convolution_routine(const lz_kernel& kernel, Context& context);

/// `filter` is the array of that routine.
Convolution convolution_of(const lz_kernel& kernel, const lz_launch& launch, lz_address filter);
absl::Status convolve_with_library(Driver& driver, const lz_kernel& kernel, const lz_launch& launch, lz_address filter);

}  // namespace lazuli::gpu
