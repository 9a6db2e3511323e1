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
  /// If queries see different keys: `v` with zeros for what is not finite.
  TensorRef finite_v;
};

/// How many queries to take at a time. It is all of them unless the device works from its caches and there are enough.
int64_t query_block_size(const CompileMode& mode, int64_t queries, int64_t keys, bool causal);

/// A part of the axis `from_back`, unless `x` broadcasts along it.
TensorRef part_of(const TensorRef& x, int from_back, int64_t start, int64_t stop);

/// Attention for a block of queries at a time, so that a whole matrix of scores is never made, and a causal block
/// leaves out the keys that it cannot see. Not valid if one block would have all queries.
TensorRef attend_in_blocks(const CompileMode& mode, const AttentionOperands& whole,
                           absl::FunctionRef<TensorRef(const AttentionOperands&)> attend);

}  // namespace lazuli
