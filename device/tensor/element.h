// Single elements on the host, of a type that is known only at run time. They are passed as doubles, since a double
// holds a value of any DType exactly.
#pragma once

#include <algorithm>
#include <cmath>
#include <concepts>
#include <cstdint>
#include <limits>

#include "lazuli/device/tensor/dtype.h"

namespace lazuli {

static_assert(std::ranges::max(kDTypes, {}, &DTypeTraits::digits).digits <= std::numeric_limits<double>::digits,
              "A double no longer holds every element exactly.");

/// Whether a cast of `value` to `dtype` neither saturates nor loses a NaN. A cast to a float never does.
inline bool fits_in(double value, DType dtype) {
  if (is_float(dtype)) return true;
  const double whole = std::trunc(value);
  return whole >= traits_of(dtype).lowest && whole <= traits_of(dtype).highest;
}

/// Converts as LZ_CAST in plugin.h does. A float is rounded to the nearest. An integer is rounded towards zero and
/// saturates, and NaN becomes 0.
template <Element T>
T cast_element(double value) {
  if constexpr (std::integral<T>) {
    if (std::isnan(value)) return 0;
    value = std::clamp(value, traits_of(kDTypeOf<T>).lowest, traits_of(kDTypeOf<T>).highest);
  }
  return static_cast<T>(value);
}

/// The value that an element of `dtype` has once `value` is stored in it.
inline double converted(double value, DType dtype) {
  return visit_dtype(dtype, [&]<typename T>(T) -> double { return cast_element<T>(value); });
}

inline double read_element(const void* elements, DType dtype, int64_t position) {
  return visit_dtype(dtype, [&]<typename T>(T) -> double { return static_cast<const T*>(elements)[position]; });
}

inline void write_element(void* elements, DType dtype, int64_t position, double value) {
  visit_dtype(dtype, [&]<typename T>(T) { static_cast<T*>(elements)[position] = cast_element<T>(value); });
}

}  // namespace lazuli
