// The one decomposition of attention, which all back ends share.
//
//   y = Attention q, k, v     =>      s = Matmul q, (Transpose k)
//                                     w = Softmax (s / √depth, masked)
//                                     y = Matmul w, v
//
// Where query_blocks.h says so, it takes the queries in blocks, and a causal block leaves out the keys that it cannot
// see. ops/nn/hidden_values.h keeps values that are not finite from the queries that cannot see them.
#pragma once

#include <absl/status/statusor.h>

#include "lazuli/compiler/rewrite/computation.h"

namespace lazuli {

absl::StatusOr<Computation> decompose_attention(const Computation& source, const CompileMode& mode);

/// The decomposition of one node. It is not valid unless that is an Attention.
TensorRef decompose_if_attention(const TensorRef& node, const CompileMode& mode);

}  // namespace lazuli
