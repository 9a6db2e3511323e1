// The routines of this folder. Each kernel and `simd` have to outlive the routine.
#pragma once

#include <memory>

#include "lazuli/backends/cpu/runtime/routine.h"

namespace lazuli::cpu {

/// These are for the kernels to which choose_convolution_method gives their method.
std::unique_ptr<Routine> make_winograd_forward_routine(const Kernel& kernel, const Primitives& simd);
std::unique_ptr<Routine> make_winograd_backward_filter_routine(const Kernel& kernel, const Primitives& simd);

/// Whether a reduce kernel or a kMaxPoolBackward has small windows over adjacent channels of f32, which fill a vector.
bool is_pool(const Kernel& kernel, int64_t lanes);
std::unique_ptr<Routine> make_pool_routine(const Kernel& kernel, const Primitives& simd);

/// `routine`, but skipped while the kernel's guard is clear, if it has one.
std::unique_ptr<Routine> with_guard(const Kernel& kernel, std::unique_ptr<Routine> routine);

}  // namespace lazuli::cpu
