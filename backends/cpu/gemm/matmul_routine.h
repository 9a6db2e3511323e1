#pragma once

#include <memory>

#include "lazuli/backends/cpu/runtime/routine.h"

namespace lazuli::cpu {

/// For a matmul kernel with any strides, and its epilogue. The arguments have to outlive the routine.
std::unique_ptr<Routine> make_matmul_routine(const Kernel& kernel, const Primitives& simd,
                                             std::optional<int> steady_input = std::nullopt);

/// For a depthwise convolution in f32 without padding, whose groups are adjacent in its input. They are the columns of
/// its GEMM, which has a micro-kernel of its own.
std::unique_ptr<Routine> make_depthwise_routine(const Kernel& kernel, const Primitives& simd);

}  // namespace lazuli::cpu
