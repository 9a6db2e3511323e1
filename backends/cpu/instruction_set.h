#pragma once

#include <vector>

#include "lazuli/backends/cpu/simd/primitives.h"

namespace lazuli::cpu {

/// The instruction sets that this processor has and the library was compiled for, with the best first.
std::vector<InstructionSet> usable_instruction_sets();

/// `set` has to be one of those.
Primitives primitives_for(InstructionSet set);

}  // namespace lazuli::cpu
