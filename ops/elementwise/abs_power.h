// |x|^power, which abs_pow and abs_power_error share.
#pragma once

#include <cmath>

#include "lazuli/base/status.h"
#include "lazuli/device/kernel/scalar.h"

namespace lazuli {

inline absl::Status check_power(double power) {
  const auto single = static_cast<float>(power);
  return single > 0 && std::isfinite(single) ? absl::OkStatus()
                                             : invalid("power must be positive and finite, in f32 too, not %g", power);
}

inline Scalar abs_power(Scalar x, double power) {
  if (power == 1) return abs(x);
  if (power == 2) return x * x;
  return power == 0.5 ? sqrt(abs(x)) : exp(power * log(abs(x)));
}

/// The gradient of x, which is 0 at x = 0 for every power.
inline Scalar abs_power_backward(Scalar x, double power, Scalar gradient) {
  const Scalar at_kink = equal(x, 0);
  if (power == 1) return where(at_kink, 0, gradient * sign(x));
  if (power == 2) return where(at_kink, 0, gradient * (2 * x));
  // The inner `where` keeps the derivative of this formula finite at the kink.
  return where(at_kink, 0, gradient * power * sign(x) * abs_power(where(at_kink, 1, x), power - 1));
}

}  // namespace lazuli
