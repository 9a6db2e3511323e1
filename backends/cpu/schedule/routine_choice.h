#pragma once

#include <memory>

#include "lazuli/backends/cpu/runtime/routine.h"

namespace lazuli::cpu {

/// The routine that runs `kernel` best. `kernel` and `simd` have to outlive it.
std::unique_ptr<Routine> make_routine(const Kernel& kernel, const Primitives& simd);

}  // namespace lazuli::cpu
