#pragma once

#include <memory>

#include "lazuli/backends/cpu/runtime/routine.h"

namespace lazuli::cpu {

std::unique_ptr<Routine> make_block_scaled_routine(const Kernel& kernel, const Primitives& simd);

}  // namespace lazuli::cpu
