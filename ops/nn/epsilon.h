#pragma once

#include <cmath>

#include "lazuli/base/status.h"

namespace lazuli {

/// Checks the epsilon that a normalisation adds to the variance.
inline absl::Status check_epsilon(double epsilon) {
  return epsilon >= 0 && std::isfinite(epsilon) ? absl::OkStatus()
                                                : invalid("epsilon must be finite and at least 0, not %g", epsilon);
}

}  // namespace lazuli
