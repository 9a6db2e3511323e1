#pragma once

#include "lazuli/backends/cpu/gemm/matmul_roles.h"

namespace lazuli::cpu {

/// The part of a matmul kernel's formula that the micro-kernel computes: the product, or its sum with a bias.
struct Addend {
  /// The value of the formula that it delivers.
  int value = kNoValue;
  /// The input that it adds, if any.
  int view = kNoValue;
};

/// There is a view to add if the product's only use is its sum with a load, whose rows are whole vectors and evenly
/// spaced, and the output does not accumulate.
Addend find_addend(const Kernel& kernel, const MatmulRoles& roles, int64_t lanes);

}  // namespace lazuli::cpu
