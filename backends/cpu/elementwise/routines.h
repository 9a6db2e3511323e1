// The routines of the kernels that work element by element. Their arguments have to outlive them.
#pragma once

#include <memory>

#include "lazuli/backends/cpu/runtime/routine.h"

namespace lazuli::cpu {

/// For a map or row kernel whose lanes are floats.
std::unique_ptr<Routine> make_pointwise_routine(const Kernel& kernel, const Primitives& simd);

/// Whether a map only copies elements of 32 bits, and transposes them.
bool is_transpose(const Kernel& kernel);
std::unique_ptr<Routine> make_transpose_routine(const Kernel& kernel, const Primitives& simd);

/// For a reduce kernel whose lanes are floats.
std::unique_ptr<Routine> make_reduce_routine(const Kernel& kernel, const Primitives& simd);

/// For a map, row or reduce kernel whose lanes have 64 bits.
std::unique_ptr<Routine> make_wide_formula_routine(const Kernel& kernel, const Primitives& simd);

/// For either kind of check, on any type.
std::unique_ptr<Routine> make_check_routine(const Kernel& kernel, const Primitives& simd);

/// Whether a reduce kernel whose lanes are floats only adds up the long rows of a matrix.
bool is_column_sum(const Kernel& kernel);
std::unique_ptr<Routine> make_column_sum_routine(const Kernel& kernel, const Primitives& simd);

/// Whether a reduce kernel sums the products of two tensors' rows, which lie along its last axis and fill a vector.
bool is_product_sum(const Kernel& kernel, int64_t lanes);
/// For such a kernel, or a depthwise filter's gradient. Any axes after `vector_axis` have an extent of 1.
std::unique_ptr<Routine> make_product_sum_routine(const Kernel& kernel, const Primitives& simd, int vector_axis);

}  // namespace lazuli::cpu
