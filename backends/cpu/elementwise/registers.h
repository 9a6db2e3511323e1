#pragma once

#include "lazuli/backends/cpu/elementwise/bytecode.h"

namespace lazuli::cpu {

/// Gives each instruction a register, and lets results go straight to their outputs where that is safe. Registers are
/// reused, so that a long formula still fits the first-level cache.
void allocate_registers(const Kernel& kernel, Bytecode& code);

}  // namespace lazuli::cpu
