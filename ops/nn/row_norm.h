#pragma once

#include "lazuli/graph/graph.h"

namespace lazuli {

/// Normalises `x` over its last axis, without a scale or a bias: as layer_norm does if `centers`, else as rms_norm.
TensorRef normalize_rows(const TensorRef& x, bool centers, double epsilon);

}  // namespace lazuli
