#pragma once

#include <memory>

#include "lazuli/backends/cpu/runtime/routine.h"
#include "lazuli/device/kernel/plan.h"

namespace lazuli::cpu {

/// The routine that runs `kernel` best. `kernel` and `simd` have to outlive it.
std::unique_ptr<Routine> make_routine(const Kernel& kernel, const Primitives& simd,
                                      std::optional<int> steady_input = std::nullopt);

/// The value for `steady_input`: a factor of a matmul that is packed only once.
std::optional<int> find_large_steady_factor(const Kernel& kernel, const Plan& plan);

/// Whether the kernel's routine takes this input at any address.
bool can_read_unaligned(const Kernel& kernel, int input);

}  // namespace lazuli::cpu
