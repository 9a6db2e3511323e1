#pragma once

#include "lazuli/graph/graph.h"

namespace lazuli {

/// Floats become integers towards zero, saturating, and NaN becomes 0. Between floats the gradient passes.
TensorRef cast(const Arg& x, DType dtype);

}  // namespace lazuli
