// Kernels work only on tensors that have elements. This pass cuts the others out of the computation. An empty result
// becomes a constant, for which nothing runs, and what is computed from nothing becomes what it is by definition:
//
//   x: [batch, 0, 8] = input
//   a: [batch, 8] = sum(axes=[1]) x        =>       a: [batch, 8] = Constant(0)
//   b: [batch, 3, 8] = concat x, y         =>       b: [batch, 3, 8] = concat y
//
// An operation that has no such result, such as a gather from an empty tensor, is an error.
#pragma once

#include "lazuli/compiler/rewrite/computation.h"

namespace lazuli {

absl::StatusOr<Computation> remove_empty_tensors(const Computation& source, const CompileMode& mode);

}  // namespace lazuli
