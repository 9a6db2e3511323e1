#pragma once

#include "lazuli/graph/rewrite.h"

namespace lazuli {

/// pool(f(x)) as f(pool(x)), which applies f to fewer values, for a `pool` that takes maxima. Not valid unless f is
/// relu, crelu or clamp, and nothing else reads its result. Those never fall, and have no slope where they make ties,
/// so values and gradients stay the same.
TensorRef activate_after_pool(const Rewriting& context, const TensorRef& activated,
                              absl::FunctionRef<TensorRef(const TensorRef&)> pool);

}  // namespace lazuli
