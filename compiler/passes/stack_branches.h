// Where the parts of a concat are the same computation on SpMMs that share a table, this does it once, on their stacked
// indices. A chess net's two perspectives are the usual case.
//
//   a = SparseMatmul stm, table
//   b = SparseMatmul ntm, table           i = StackIndices stm, ntm
//   p = relu (add a, bias)         =>     s = SparseMatmul(stacked) i, table
//   q = relu (add b, bias)                r = relu (add s, bias)
//   y = Concat p, q                       y = Reshape r
//
// The table is then read for both at once, each gradient is one sum, and the concat copies nothing. The branches may
// have elementwise operations, `pairwise_mul` and slices of the last axis. Their other operands have no batch and are
// shared, and nothing else uses what they compute.
#pragma once

#include "lazuli/compiler/rewrite/computation.h"

namespace lazuli {

absl::StatusOr<Computation> stack_branches(const Computation& source, const CompileMode& mode);

}  // namespace lazuli
