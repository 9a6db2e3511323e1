// Finds attention that the user has decomposed, as exporters do, and takes its queries in blocks. The whole matrix of
// scores is then never in memory. query_blocks.h says when that pays.
//
//   s = Matmul q, k                   for each block b of the queries:
//   w = Softmax (s * scale)   =>        y_b = Matmul (Softmax (Matmul q[b], k) * scale), v
//   y = Matmul w, v                   y = Concat y_0, y_1, ...
//
// Any elementwise work may stand around the softmax, such as masking and dropout. It is repeated as it is, and not
// raised to an Attention, whose treatment of masked values that are not finite is another.
#pragma once

#include <absl/status/statusor.h>

#include "lazuli/compiler/rewrite/computation.h"

namespace lazuli {

absl::StatusOr<Computation> block_attention(const Computation& source, const CompileMode& mode);

}  // namespace lazuli
