// Elements on the host, of a type that is known only at run time.
#pragma once

#include <algorithm>
#include <cmath>
#include <concepts>
#include <cstdint>
#include <optional>

#include "lazuli/base/unaligned.h"
#include "lazuli/device/tensor/dtype.h"

namespace lazuli {

/// Whether a cast of the float `value` to `dtype` neither saturates nor loses a NaN. A cast to a float or a bool never
/// does.
inline bool fits_in(Exact value, DType dtype) {
  if (!is_integer(dtype)) return true;
  const Exact whole = std::trunc(value);
  return whole >= traits_of(dtype).lowest && whole <= traits_of(dtype).highest;
}

/// The float that rounds to 16 bits as `value` itself would. The nearest float might be a tie that `value` is not, so
/// of the two around an inexact value this takes the odd one.
inline float rounded_to_odd(Exact value) {
  const auto nearest = static_cast<float>(value);
  const bool is_odd = (std::bit_cast<uint32_t>(nearest) & 1) != 0;
  if (nearest == value || is_odd || !std::isfinite(nearest)) return nearest;
  return std::nextafter(nearest, value > nearest ? INFINITY : -INFINITY);
}

/// Converts as LZ_CAST in plugin.h converts a float. A float is rounded to the nearest. An integer is rounded towards
/// zero and saturates, and NaN becomes 0. A bool says whether the value is not 0.
template <Element T>
T cast_element(Exact value) {
  if constexpr (std::same_as<T, bool>) {
    return value != 0;
  } else if constexpr (std::integral<T>) {
    if (std::isnan(value)) return 0;
    return static_cast<T>(std::clamp(value, traits_of(kDTypeOf<T>).lowest, traits_of(kDTypeOf<T>).highest));
  } else if constexpr (std::floating_point<T>) {
    return static_cast<T>(value);
  } else {
    return T(rounded_to_odd(value));
  }
}

/// The value that an element of `dtype` has once `value` is stored in it.
inline Exact converted(Exact value, DType dtype) {
  return visit_dtype(dtype, [&]<typename T>(T) -> Exact { return cast_element<T>(value); });
}

/// Whether `value` survives being stored in `dtype`. A float may round it, but must not overflow.
inline bool keeps_meaning(Exact value, DType dtype) {
  const Exact result = converted(value, dtype);
  return is_float(dtype) ? !std::isfinite(value) || std::isfinite(result) : result == value;
}

inline Exact read_element(const void* elements, DType dtype, int64_t position) {
  return visit_dtype(
      dtype, [&]<typename T>(T) -> Exact { return load_unaligned(static_cast<const T*>(elements) + position); });
}

inline void write_element(void* elements, DType dtype, int64_t position, Exact value) {
  visit_dtype(dtype, [&]<typename T>(T) { static_cast<T*>(elements)[position] = cast_element<T>(value); });
}

/// Whether `to` has every value of `from`.
constexpr bool holds_all_of(DType to, DType from) {
  const DTypeTraits& large = traits_of(to);
  const DTypeTraits& small = traits_of(from);
  return (is_float(to) || !is_float(from)) && large.digits >= small.digits && large.lowest <= small.lowest &&
         large.highest >= small.highest;
}

/// Converts `count` elements. It stops at the first that would not keep its meaning, and returns its position.
std::optional<int64_t> convert_elements(const void* from, DType from_type, void* to, DType to_type, int64_t count);

}  // namespace lazuli
