// Where `take` or `select` chooses few columns of an affine layer, this computes those columns alone, with a sampled
// dense-dense matmul (SDDMM). A policy head with thousands of moves, of which thirty are legal, is the usual case.
//
//   p = Matmul x, weights             t = Transpose weights
//   l = add p, bias           =>      s = SampledMatmul columns, t, x
//   y = Take l, columns               y = s + bias[columns], or the fill where a column is absent
//
// A sample chooses at most an eighth of the columns, the layer has at least 64 inputs, and nothing else uses its
// result. The bias is optional. This runs before differentiation, so the backward pass is sparse too.
//
// In training, on a device that has a grouped matmul, `select` of one of 2 to 32 wide buckets becomes that instead.
#pragma once

#include <absl/status/statusor.h>

#include "lazuli/compiler/rewrite/computation.h"

namespace lazuli {

absl::StatusOr<Computation> sample_columns(const Computation& source, const CompileMode& mode);

}  // namespace lazuli
