#pragma once

#include <string_view>
#include <vector>

#include "lazuli/graph/graph.h"

namespace lazuli {

/// NumPy's einsum, as in einsum("bqd,bkd->bqk", {queries, keys}), of floats or integers. An axis of size 1 broadcasts,
/// and
/// "..." stands for the axes that have no letter. Of three or more operands, the pair with the smallest product goes
/// first.
TensorRef einsum(std::string_view equation, const std::vector<TensorRef>& operands, Caller caller = Caller::current());

}  // namespace lazuli
