#pragma once

#include <absl/functional/function_ref.h>

#include "lazuli/graph/rewrite.h"

namespace lazuli {

struct AttentionOperands {
  TensorRef q;
  TensorRef k;
  TensorRef v;
  TensorRef mask;  ///< Not valid if there is none.
  /// For causal attention, [queries, 1]: the last key that each may see.
  TensorRef last_keys;
};

/// Attention for a block of queries at a time, so that a whole matrix of scores is never made, and a causal block
/// leaves out the keys that it cannot see. Not valid unless the device works from its caches and there are enough
/// queries.
TensorRef attend_in_blocks(const CompileMode& mode, const AttentionOperands& whole,
                           absl::FunctionRef<TensorRef(const AttentionOperands&)> attend);

}  // namespace lazuli
