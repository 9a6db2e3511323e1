// The kernels that are plain loops, which the C compiler vectorises. Each function here writes the body of one.
#pragma once

#include "lazuli/export_c/kernel_function.h"

namespace lazuli::export_c {

void write_map(KernelFunction& function);
void write_gather(KernelFunction& function);
void write_scatter(KernelFunction& function);
/// It returns 1 if the check fails.
void write_check(KernelFunction& function);
void write_row(KernelFunction& function);
/// Reduce, SpMM, SDDMM, and any matmul.
void write_reduction(KernelFunction& function);

/// A longer sum of f32 is taken in parts, or in double.
inline constexpr int64_t kMaxPlainSum = 2048;

}  // namespace lazuli::export_c
