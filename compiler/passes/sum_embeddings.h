// Adds up a bag of embeddings as its rows are read, so that they are never stored one by one.
//
//   e = Embedding indices, table       =>      y = SparseMatmul indices, table
//   y = Reduce(sum, axes=[1]) e
//
// A mean is that sum over the number of slots.
#pragma once

#include <absl/status/statusor.h>

#include "lazuli/compiler/rewrite/computation.h"

namespace lazuli {

absl::StatusOr<Computation> sum_embeddings(const Computation& source, const CompileMode& mode);

}  // namespace lazuli
