// Checks that a setting lies in its range. NaN lies in none. "Finite" means finite as a float, since that is how a step
// receives its scalars.
#pragma once

#include <cmath>

#include "lazuli/base/status.h"

namespace lazuli {

inline absl::Status check_non_negative(const char* name, double value) {
  return value >= 0 && std::isfinite(static_cast<float>(value))
             ? absl::OkStatus()
             : invalid("%s must be finite and at least 0, not %g", name, value);
}

inline absl::Status check_positive(const char* name, double value) {
  return value > 0 && std::isfinite(static_cast<float>(value))
             ? absl::OkStatus()
             : invalid("%s must be finite and above 0, not %g", name, value);
}

inline absl::Status check_fraction(const char* name, double value) {
  return value >= 0 && value < 1 ? absl::OkStatus() : invalid("%s must be at least 0 and below 1, not %g", name, value);
}

inline absl::Status check_unit_interval(const char* name, double value) {
  return value >= 0 && value <= 1 ? absl::OkStatus() : invalid("%s must be 0 to 1, not %g", name, value);
}

}  // namespace lazuli
