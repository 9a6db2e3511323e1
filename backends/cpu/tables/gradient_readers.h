// The stages that read a TableGradient. Each worker sums a few of its rows at a time, and runs the reader's kernel on
// them while they are in its first-level cache. The arguments have to outlive the results.
#pragma once

#include <memory>

#include "lazuli/backends/cpu/tables/table_gradient.h"

namespace lazuli::cpu {

/// For a map, a reduction or a check, in the form that device/passes/compute_rows_on_demand.h gives it. `tensor` is the
/// one of the gradient's that it reads.
std::unique_ptr<Stage> make_gradient_reader(const Kernel& kernel, const TableGradient& gradient, int tensor,
                                            const Primitives& simd);

/// For a transposed SpMM whose result is needed in memory after all, as it is if a matmul adds to it.
std::unique_ptr<Stage> make_stored_gradient(const Kernel& kernel, const Primitives& simd);

}  // namespace lazuli::cpu
