// The routines that serve convolutions, beside those of winograd_form.h. Their arguments have to outlive them.
#pragma once

#include <memory>

#include "lazuli/backends/cpu/runtime/routine.h"

namespace lazuli::cpu {

/// `routine`, but skipped while the kernel's guard is clear, if it has one.
std::unique_ptr<Routine> with_guard(const Kernel& kernel, std::unique_ptr<Routine> routine);

bool is_product_sum(const Kernel& kernel, const Primitives& simd);
std::unique_ptr<Routine> make_product_sum_routine(const Kernel& kernel, const Primitives& simd);

}  // namespace lazuli::cpu
