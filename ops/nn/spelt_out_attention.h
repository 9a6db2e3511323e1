#pragma once

#include "lazuli/graph/rewrite.h"

namespace lazuli {

/// For a `matmul` that ends an attention which is written out, as exporters write it: the same in blocks of queries,
/// where query_blocks.h would take those. Else not valid. It knows a product, then any scaling, masking and dropout
/// around a softmax of the last axis.
TensorRef recognize_attention(const Rewrite& in);

}  // namespace lazuli
