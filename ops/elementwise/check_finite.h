#pragma once

#include <string>

#include "lazuli/graph/graph.h"

namespace lazuli {

/// x, but a run that needs it fails if an element is infinite or NaN. The error says that `subject` is not finite.
/// A `subject` that ends in a full stop is the whole message instead.
TensorRef check_finite(const Arg& x, const std::string& subject);

}  // namespace lazuli
