// Lowering turns a graph of primitives into a list of DeviceOperations over numbered tensors. Each live node becomes
// one step, except that the sum of two gradients can become an operation that adds to its output:
//
//   a = SparseMatmulBackward stm, g            a  = SparseMatmulBackward stm, g
//   b = SparseMatmulBackward ntm, h     =>     a += SparseMatmulBackward ntm, h
//   y = AddGradients a, b
#pragma once

#include <vector>

#include "lazuli/compiler/rewrite/computation.h"
#include "lazuli/device/operation_list.h"

namespace lazuli {

struct Lowered {
  OperationList operations;
  /// For each output, its tensor, which has the role of a result.
  std::vector<int> roots;
};

/// The first `output_count` roots of `source` are outputs. The others are pairs of a state and its next value, which
/// become the list's updates.
Lowered lower(const Computation& source, size_t output_count, bool accumulate_in_place);

}  // namespace lazuli
