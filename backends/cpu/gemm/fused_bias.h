#pragma once

#include "lazuli/backends/cpu/gemm/matmul_roles.h"

namespace lazuli::cpu {

/// How much of a matmul kernel's formula the micro-kernel computes while its sums are in registers: the matmul alone,
/// or the matmul plus a bias. The vector interpreter does the rest.
struct FusedBias {
  /// The value of the formula that the micro-kernel delivers.
  int value = kNoValue;
  /// The input that it adds, or kNoValue.
  int view = kNoValue;
};

/// There is a bias if the matmul's only use is `matmul + load`, the rows of that load are contiguous and evenly
/// spaced, and the output does not accumulate.
FusedBias find_fused_bias(const Kernel& kernel, const MatmulRoles& roles);

}  // namespace lazuli::cpu
