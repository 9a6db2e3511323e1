#pragma once

#include <cmath>

namespace lazuli {

/// A strict weak order, in which all NaNs are equal and come last.
template <typename T>
bool comes_before(T a, T b) {
  return a < b || (std::isnan(b) && !std::isnan(a));
}

}  // namespace lazuli
