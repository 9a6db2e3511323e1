// The two floats of 16 bits. They only store numbers: arithmetic on them is done in f32.
#pragma once

#include <bit>
#include <cstdint>

namespace lazuli {

/// IEEE's binary16, with 11 binary digits and a largest value of 65504.
struct Float16 {
  Float16() = default;
  /// The nearest value, with ties to even. Beyond the range that is an infinity.
  explicit constexpr Float16(float value) {
    const auto all = std::bit_cast<uint32_t>(value);
    const uint32_t magnitude = all & 0x7fffffff;
    uint32_t result = 0;
    if (magnitude > 0x7f800000) {
      result = 0x7e00;  // NaN.
    } else if (magnitude >= std::bit_cast<uint32_t>(65520.0F)) {
      result = 0x7c00;  // Infinity.
    } else if (magnitude < std::bit_cast<uint32_t>(0x1p-14F)) {
      // Subnormal numbers are multiples of 2⁻²⁴. So are the floats above 0.5, and the addition does the rounding.
      result = std::bit_cast<uint32_t>(std::bit_cast<float>(magnitude) + 0.5F) - std::bit_cast<uint32_t>(0.5F);
    } else {
      result = (magnitude - kBiasDifference + 0xfff + (magnitude >> 13 & 1)) >> 13;
    }
    bits = static_cast<uint16_t>(all >> 16 & 0x8000) | static_cast<uint16_t>(result);
  }

  constexpr operator float() const {  // NOLINT(google-explicit-constructor): it is exact.
    const uint32_t magnitude = bits & 0x7fff;
    uint32_t result = (magnitude << 13) + kBiasDifference;
    if (magnitude >= 0x7c00) result |= 0x7f800000;
    if (magnitude < 0x400) result = std::bit_cast<uint32_t>(static_cast<float>(magnitude) * 0x1p-24F);
    return std::bit_cast<float>(uint32_t{bits} >> 15 << 31 | result);
  }

  uint16_t bits;

 private:
  /// Between the exponents of the two formats, in the place of a float's exponent.
  static constexpr uint32_t kBiasDifference = (127 - 15) << 23;
};

/// bfloat16, which is the upper half of a float: it has the same range, but only 8 binary digits.
struct BFloat16 {
  BFloat16() = default;
  /// The nearest value, with ties to even.
  explicit constexpr BFloat16(float value) {
    const auto all = std::bit_cast<uint32_t>(value);
    const bool is_nan = (all & 0x7fffffff) > 0x7f800000;
    bits = static_cast<uint16_t>((is_nan ? all | 0x400000 : all + 0x7fff + (all >> 16 & 1)) >> 16);
  }

  // NOLINTNEXTLINE(google-explicit-constructor): it is exact.
  constexpr operator float() const { return std::bit_cast<float>(uint32_t{bits} << 16); }

  uint16_t bits;
};

}  // namespace lazuli
