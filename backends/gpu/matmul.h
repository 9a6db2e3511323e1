// Matmul kernels, on the driver's BLAS.
//
// A BLAS may add up all of k in one register, and 30,000 equal terms then come out 0.03% off. So a long k is cut into
// parts. If the result is small, as a weight's gradient is, this is a split-K GEMM: the parts are multiplied at the
// same time into copies of the result in scratch memory, and a generated kernel adds the copies up. That also gives the
// whole device work. If the result is large, each part is added to it in turn.
#pragma once

#include <absl/status/statusor.h>

#include "lazuli/backends/gpu/codegen/skeletons.h"

namespace lazuli::gpu {

/// The kernel that adds up the copies. Its body is empty if the matmul never has any. In place of the batch size,
/// its `passes` takes what `multiply` has returned.
Routine matmul_routine(const lz_kernel& kernel, const Geometry& geometry);

/// Enqueues the GEMMs. It returns how many copies of the result they leave in `scratch`, for the kernel of
/// matmul_routine to add up, or 0 if they leave the result in its place.
absl::StatusOr<int64_t> multiply(Driver& driver, const lz_kernel& kernel, const lz_launch& launch, void* scratch);

}  // namespace lazuli::gpu
