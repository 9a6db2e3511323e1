// Reorders a sum with several SpMMs among its terms, so that those come first and stand next to each other. Lowering
// then lets them add up in one tensor, and a back end can run them as one. A net with tables for pieces and for threats
// is the usual case.
//
//   a = SparseMatmul pieces, w            a = SparseMatmul pieces, w
//   h = add a, bias                =>     b = SparseMatmul threats, v
//   b = SparseMatmul threats, v           s = add a, b
//   y = add h, b                          y = add s, bias
//
// Nothing else may use those SpMMs, or the sums between them.
#pragma once

#include "lazuli/compiler/rewrite/computation.h"

namespace lazuli {

absl::StatusOr<Computation> gather_sparse_terms(const Computation& source, const CompileMode& mode);

}  // namespace lazuli
