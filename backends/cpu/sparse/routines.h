// The routines of the kernels that read or write through indices. Their arguments have to outlive them.
#pragma once

#include <memory>

#include "lazuli/backends/cpu/runtime/routine.h"

namespace lazuli::cpu {

/// For the three sparse kernels in f32.
std::unique_ptr<Routine> make_spmm_routine(const Kernel& kernel, const Primitives& simd);
std::unique_ptr<Routine> make_spmm_transposed_routine(const Kernel& kernel, const Primitives& simd);
std::unique_ptr<Routine> make_sddmm_routine(const Kernel& kernel, const Primitives& simd);

/// For any of the three in f64.
std::unique_ptr<Routine> make_f64_sparse_routine(const Kernel& kernel);

/// For a gather or a scatter of any type.
std::unique_ptr<Routine> make_indexing_routine(const Kernel& kernel);

/// Whether a gather of 32 bits has one list of indices, along one of its last two axes, and contiguous rows.
bool is_block_gather(const Kernel& kernel);
std::unique_ptr<Routine> make_block_gather_routine(const Kernel& kernel, const Primitives& simd);

}  // namespace lazuli::cpu
