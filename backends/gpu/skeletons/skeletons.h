// A skeleton is the source of one kind of kernel, with $PLACEHOLDERS for what differs from one kernel to the next. Each
// function here fills in its skeleton with the pieces of kernel_text.h, and says how to launch the result.
//
// In the skeletons a "team" is the threads of a group that work on one row or one output together, and a "lane" is a
// thread's number in its team. No skeleton adds floats atomically, so each sum has a fixed order.
#pragma once

#include <span>
#include <string>

#include "lazuli/backends/gpu/codegen/kernel_text.h"

namespace lazuli::gpu {

/// Map and gather.
Routine pointwise_routine(const KernelText& text);
Routine row_routine(const KernelText& text);
/// Reduce, SpMM and SDDMM, and the matmuls and convolutions that are too thin for tiles.
Routine reduce_routine(const KernelText& text);
/// Scatter and transposed SpMM.
Routine scatter_routine(const KernelText& text);
Routine attention_routine(const KernelText& text);
Routine attention_backward_routine(const KernelText& text);

/// For a check of a gradient that is summed on demand: statements to begin with, whether to look at it at all, and
/// statements that declare `gradient` at the current point.
struct CheckedGradient {
  std::string prepare;
  std::string is_needed = "true";
  std::string sum;
};
Routine check_routine(const KernelText& text, const CheckedGradient& gradient = {});

/// For the kernels of one chain. `routine_of` gives each one's routine, which has to be a single pass.
Routine chain_routine(std::span<const lz_kernel* const> kernels, Context& context,
                      Routine (*routine_of)(const KernelText&));

/// What a kernel of the commit adds to its condition. It does nothing after a fault, so the host need not wait before
/// it.
inline const char* and_no_fault(const lz_kernel& kernel) { return kernel.commits != 0 ? " && status[0] == 0" : ""; }

/// The pass that copies scalar results into the StatusHeader.
Pass scalar_copying_pass(std::span<const int> tensors, const lz_tensor* table);

}  // namespace lazuli::gpu
