// Matmul kernels, on the driver's BLAS.
//
// A BLAS may add up all of k in one register, and 30,000 equal terms then come out 0.03% off. So a long k is cut into
// parts. If the result is small, as a weight's gradient is, this is a split-K GEMM: the parts are multiplied at the
// same time into copies of the result in scratch memory, and a generated kernel adds the copies up. That also gives the
// whole device work. If the result is large, each part is added to it in turn.
#pragma once

#include <absl/functional/function_ref.h>
#include <absl/status/status.h>

#include "lazuli/backends/gpu/codegen/routine.h"

namespace lazuli::gpu {

/// The first pass calls the BLAS. If that may leave copies of the result, a second adds them up.
Routine blas_routine(const lz_kernel& kernel, Context& context);

/// Calls `multiply` with each GEMM of that first pass. One with a k of 0 has to clear its result.
absl::Status for_each_gemm(const lz_kernel& kernel, const lz_launch& launch, lz_address copies,
                           absl::FunctionRef<absl::Status(const Gemm&)> multiply);
int64_t count_gemms(const lz_kernel& kernel, int64_t batch);

}  // namespace lazuli::gpu
