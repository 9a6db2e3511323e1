#pragma once

#include <memory>

#include "lazuli/backends/cpu/runtime/routine.h"

namespace lazuli::cpu {

/// For a kernel of KernelKind::kGroupedMatmul. The arguments have to outlive the result.
std::unique_ptr<Routine> make_grouped_matmul_routine(const Kernel& kernel, const Primitives& simd);

}  // namespace lazuli::cpu
