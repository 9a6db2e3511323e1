// The settings of an operation, as typed values.
#pragma once

#include <cmath>
#include <cstdint>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "lazuli/device/tensor/dtype.h"
#include "lazuli/device/tensor/shape.h"

namespace lazuli {

/// Sizes may hold free ones. A Dim is one that is free, since a fixed one is an integer.
using Attribute = std::variant<bool, int64_t, double, std::string, Sizes, Dim>;

inline Attribute attribute_of(Dim size) {
  return size.is_fixed() ? Attribute(size.size()) : Attribute(std::in_place_type<Dim>, size);
}
/// A double, unless that would round an i64.
inline Attribute attribute_of_number(Exact number) {
  const bool needs_integer =
      static_cast<double>(number) != number && std::abs(number) < 0x1p63 && std::trunc(number) == number;
  return needs_integer ? Attribute(static_cast<int64_t>(number)) : Attribute(static_cast<double>(number));
}

/// Named settings, in order.
using Attributes = std::vector<std::pair<std::string, Attribute>>;

/// Whether both have the same names and values. Unlike ==, it tells 0 from -0, and finds a NaN equal to itself.
bool are_identical(const Attributes& a, const Attributes& b);
/// Identical attributes have the same hash.
size_t hash_of(const Attributes& attributes);
/// For people: "axes=[1, 2], keepdims". A value whose name is empty stands alone, and a flag shows only if it is set.
std::string attributes_text(const Attributes& attributes);

}  // namespace lazuli
