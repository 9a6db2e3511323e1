#pragma once

#include "lazuli/graph/graph.h"

namespace lazuli {

/// What layer_norm, or without `centers` rms_norm, does before its scale and bias.
TensorRef normalize_rows(const TensorRef& x, bool centers, double epsilon);

}  // namespace lazuli
