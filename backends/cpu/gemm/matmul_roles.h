// A matmul kernel is any number of loops around `output += inputs[0] * inputs[1]`. This reads those loops as a GEMM,
//
//     output[rows, columns] = Σ over depth of left[rows, depth] * right[depth, columns]
//
// where BLAS would say M, N and K. The strides decide what each axis is:
//
//     axis       left   right   output
//     rows       any    0       moves
//     columns    0      any     moves     only one such axis, the longest: vectors run along it
//     depth      any    any     0
//
// The remaining axes, such as the heads of attention, are an outer loop around the GEMM.
#pragma once

#include <vector>

#include "lazuli/backends/cpu/runtime/routine.h"

namespace lazuli::cpu {

/// Lists of axes go from the outermost to the innermost. One that would be empty holds kNoAxis.
struct MatmulRoles {
  /// Which input is which matrix.
  int left = 0;
  int right = 1;
  std::vector<int> rows;
  /// How many of the innermost row axes act as one, with a single stride, in the outputs and the epilogue's inputs.
  size_t even_row_axes = 1;
  int columns = kNoAxis;
  std::vector<int> depth;
  /// How many of the innermost depth axes act as one in the right matrix.
  size_t even_depth_axes = 1;
};

/// Either input may be the left matrix, since Cᵀ = Bᵀ Aᵀ. This takes the cheaper way, for vectors of `lanes` elements.
/// Packing the `steady_input` costs nothing, since it is done once for all launches.
MatmulRoles choose_roles(const Kernel& kernel, int64_t lanes, std::optional<int> steady_input = std::nullopt);

/// The roles with the two inputs the other way round.
MatmulRoles swap_roles(const Kernel& kernel, const MatmulRoles& roles);

/// The roles when the first input is the left matrix, and this axis the columns, even if that input moves along it.
MatmulRoles roles_with_columns(const Kernel& kernel, int axis);

}  // namespace lazuli::cpu
