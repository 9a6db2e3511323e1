#pragma once

#include <cstdint>

#include "lazuli/graph/graph.h"

namespace lazuli {

/// Minus the log-probability of each i32 label along `axis`, which it removes. A label of -1 gives 0.
TensorRef nll_loss(const Arg& log_probabilities, const Arg& labels, int64_t axis = -1);

}  // namespace lazuli
