// Deciding whether a matmul should skip the zeros of its left matrix, as simd/zero_skipping.cc does. The result is the
// same either way, so the choice can depend on the data.
#pragma once

#include "lazuli/backends/cpu/gemm/matmul_roles.h"

namespace lazuli::cpu {

/// Whether the kernel's layout and sizes allow a gain, for vectors of `lanes` floats.
bool can_skip_zeros(const Kernel& kernel, const MatmulRoles& roles, int64_t lanes);

/// For such a kernel: whether this call is large enough, and a sample of its left matrix has enough zeros.
bool should_skip_zeros(const Call& call, const Strides& strides, const MatmulRoles& roles, int64_t lanes);

}  // namespace lazuli::cpu
