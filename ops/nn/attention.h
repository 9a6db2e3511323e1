#pragma once

#include "lazuli/graph/graph.h"

namespace lazuli {

struct AttentionOptions {
  /// If so, query i sees the keys up to i.
  bool causal = false;
};

/// softmax(q kᵀ / √depth) v, for q [..., queries, depth], k [..., keys, depth] and v [..., keys, width], whose leading
/// axes, such as [batch, heads], broadcast. A query that sees no key gives zeros. A query that sees only finite keys
/// and values gives a finite result, whatever the hidden ones hold.
TensorRef attention(const Arg& q, const Arg& k, const Arg& v, const AttentionOptions& options = {});
/// `mask`, which broadcasts to [..., queries, keys], is added before the softmax. -inf hides a key.
TensorRef attention(const Arg& q, const Arg& k, const Arg& v, const Arg& mask, const AttentionOptions& options = {});

}  // namespace lazuli
