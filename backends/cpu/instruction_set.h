#pragma once

#include <vector>

#include "lazuli/backends/cpu/simd/primitives.h"

namespace lazuli::cpu {

/// Those that this processor has and the library was compiled for, the best first.
std::vector<InstructionSet> usable_instruction_sets();

Primitives primitives_for(InstructionSet set);

}  // namespace lazuli::cpu
