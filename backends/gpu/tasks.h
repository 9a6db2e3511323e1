// Chooses the skeleton for each kernel of a program.
#pragma once

#include <span>
#include <vector>

#include "lazuli/backends/gpu/codegen/routine.h"

namespace lazuli::gpu {

/// A routine, and the kernels that it computes: one, or a chain, or a matmul with the sum of its columns.
struct Task {
  /// Their places in the program's list.
  std::vector<size_t> kernels;
  Routine routine;
};

/// Whether there is a skeleton for a convolution, attention or a matmul with any strides. A matmul that gets none goes
/// to the BLAS. That is one whose weights have at least `blas_threshold` elements, or of a type that the BLAS is faster
/// with.
bool should_generate(const lz_kernel& kernel, const Traits& traits, int64_t blas_threshold);

/// The tasks of each wave. A kernel that is in none has a wave to itself.
std::vector<std::vector<Task>> make_tasks(std::span<const lz_kernel* const> kernels, Context& context);

}  // namespace lazuli::gpu
