#pragma once

#include "lazuli/graph/graph.h"

namespace lazuli {

/// Floats become integers towards zero, and a run fails if one is NaN or does not fit. Between floats the gradient
/// passes.
TensorRef cast(const Arg& x, DType dtype);

}  // namespace lazuli
