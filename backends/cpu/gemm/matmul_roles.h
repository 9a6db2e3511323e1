// How a matmul kernel's axes are read as left[rows, depth] · right[depth, columns].
#pragma once

#include <vector>

#include "lazuli/backends/cpu/runtime/routine.h"

namespace lazuli::cpu {

/// Lists of axes go from the outermost to the innermost, and are never empty: kNoAxis stands in.
struct MatmulRoles {
  int left = 0;
  int right = 1;
  std::vector<int> rows;
  /// How many of the innermost row axes all views but the left one walk as one.
  size_t even_row_axes = 1;
  int columns = kNoAxis;
  /// Every axis that is summed.
  std::vector<int> depth;
  /// How many of the innermost depth axes the right view walks as one.
  size_t even_depth_axes = 1;
};

/// The cheapest reading, for vectors of `lanes` elements along the columns.
MatmulRoles choose_roles(const Kernel& kernel, int64_t lanes);

}  // namespace lazuli::cpu
