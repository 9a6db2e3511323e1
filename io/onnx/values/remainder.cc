// The obvious formula, a - trunc(a / b) * b, is right only if the quotient and its product with b are exact. So this
// file does a long division in base 2^25. For each k, from the largest that can be needed down to 0, it subtracts a
// multiple of b * 2^(25 k). Each digit of the quotient has 25 bits, and the divisor is split into two halves of about
// 26 bits, so every product fits in the 53 bits of an f64.
#include "lazuli/io/onnx/values/remainder.h"

#include <cmath>
#include <ranges>
#include <vector>

#include "lazuli/io/onnx/values/integers.h"
#include "lazuli/ops/ops.h"

namespace lazuli::onnx_import {
namespace {

constexpr int kDigitBits = 25;

/// The most bits that the quotient can have, which is when a is its type's largest number and b is as small as it can
/// be.
int quotient_bits(const Value& a, const Value& b) {
  if (!a.is_float()) return 53;

  const bool is_f32 = dtype_of(a.type()) == DType::kF32;
  const int max_exponent = is_f32 ? 128 : 1024;
  const int denormal_exponent = is_f32 ? -149 : -1074;
  const std::optional<double> divisor = b.uniform();
  const int min_exponent = divisor && std::isnormal(*divisor) ? std::ilogb(*divisor) : denormal_exponent;
  return max_exponent - min_exponent;
}

/// The leading 26 bits of a positive x, by Veltkamp's splitting: with s = x * (2^27 + 1), they are s - (s - x).
TensorRef high_half(const TensorRef& x) {
  // Scale a large x down, so that s cannot overflow.
  const TensorRef scale = where(cast(x > 1, DType::kF64), 0x1p32, 1);
  const TensorRef scaled = x / scale;
  const TensorRef spread = scaled * (0x1p27 + 1);
  const TensorRef high = (spread - (spread - scaled)) * scale;

  // The splitting rounds to the nearest, which would take the largest numbers to infinity.
  constexpr double kLargestHalf = 0x1.ffffff8p1023;
  return stop_gradient(minimum(high, kLargestHalf));
}

/// whole = high + low, exactly.
struct Divisor {
  TensorRef whole;
  TensorRef high;
  TensorRef low;
};

/// One step of the long division. The rounded quotient may be one too large, which leaves a small negative rest. Later
/// steps, and the correction at the end, take care of that.
TensorRef subtract_multiple(const TensorRef& rest, const Divisor& divisor) {
  const TensorRef digit_is_zero = abs(rest) < divisor.whole;
  const TensorRef digit = where(digit_is_zero, 0, truncated(rest / divisor.whole));

  // A scaled divisor may have overflowed, and 0 * inf would be NaN.
  const TensorRef low_product = digit * where(digit_is_zero, 0, divisor.low);
  const TensorRef high_product = digit * where(digit_is_zero, 0, divisor.high);
  return rest - high_product - low_product;
}

}  // namespace

TensorRef exact_remainder(const Value& a, const Value& b, bool follows_divisor) {
  const TensorRef x = exact_operand(a);
  // An inexact integer divisor is larger than x, so its digits matter only if it is added at the end.
  const TensorRef y = b.wide_tensor();

  // divisors[k] is |b| * 2^(25 k).
  const TensorRef magnitude = abs(y);
  const TensorRef high = high_half(magnitude);
  std::vector<Divisor> divisors = {{magnitude, high, magnitude - high}};
  const double base = std::ldexp(1, kDigitBits);
  for (int bits = kDigitBits; bits < quotient_bits(a, b); bits += kDigitBits) {
    const Divisor last = divisors.back();
    divisors.push_back({last.whole * base, last.high * base, last.low * base});
  }

  // Divide |a| by |b|, and then restore the sign of a. Unlike abs, `where` passes a gradient at 0.
  const TensorRef is_negative = x < 0;
  TensorRef rest = where(is_negative, -x, x);
  for (const Divisor& divisor : std::views::reverse(divisors)) rest = subtract_multiple(rest, divisor);
  rest = where(rest < 0, rest + magnitude, rest);
  rest = where(is_negative, -rest, rest);
  if (!follows_divisor) return rest;

  const TensorRef has_wrong_sign = where(y < 0, rest > 0, rest < 0);
  return where(has_wrong_sign, rest + exact_operand(b), rest);
}

}  // namespace lazuli::onnx_import
