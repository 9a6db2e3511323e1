// The routines of this folder. Each kernel and `simd` have to outlive the routine.
#pragma once

#include <memory>

#include "lazuli/backends/cpu/runtime/routine.h"

namespace lazuli::cpu {

/// Whether the CPU takes an attention kernel whole. It declines one with too few queries to fill a vector, such as a
/// step of generating text, whose decomposition needs little memory anyway.
bool suits_attention_routines(const Kernel& kernel);

std::unique_ptr<Routine> make_attention_routine(const Kernel& kernel, const Primitives& simd);
std::unique_ptr<Routine> make_attention_backward_routine(const Kernel& kernel, const Primitives& simd);

}  // namespace lazuli::cpu
