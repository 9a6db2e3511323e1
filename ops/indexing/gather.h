#pragma once

#include <cstdint>

#include "lazuli/graph/graph.h"

namespace lazuli {

/// As PyTorch's: each element is x's at the same place, except that along `axis` it is at the place that `indices` has
/// there. So the result has the shape of `indices`, which has x's rank and is no larger on the other axes. An index of
/// -1 gives 0. x may be i32, and `axis` is not its batch.
TensorRef gather(const Arg& x, const Arg& indices, int64_t axis);

/// x[..., indices[i], ...] along `axis`, for each i of one list that serves all samples. The rest is as for gather.
TensorRef index_select(const Arg& x, const Arg& indices, int64_t axis);

}  // namespace lazuli
