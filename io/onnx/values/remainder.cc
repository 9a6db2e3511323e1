// a - trunc(a / b) * b is right only while the quotient and its product with b are exact. So this is a long division:
// it takes away multiples of b * 2^(25 k), for each k from the largest that can be needed down to 0. Each digit of the
// quotient then has 25 bits, and its products with the two halves of the divisor are exact.
#include "lazuli/io/onnx/values/remainder.h"

#include <cmath>
#include <ranges>
#include <vector>

#include "lazuli/io/onnx/values/integers.h"
#include "lazuli/ops/ops.h"

namespace lazuli::onnx_import {
namespace {

constexpr int kDigitBits = 25;

/// How many bits the quotient can have: from the largest number of a's type, to the smallest that b can be.
int quotient_bits(const Value& a, const Value& b) {
  if (!a.is_float()) return 53;
  const bool is_single = dtype_of(a.type()) == DType::kF32;
  int least_exponent = is_single ? -149 : -1074;
  if (const std::optional<double> divisor = b.uniform(); divisor && std::isnormal(*divisor))
    least_exponent = std::ilogb(*divisor);
  return (is_single ? 128 : 1024) - least_exponent;
}

/// The first 26 bits of a positive x, by Veltkamp's splitting. That multiplies, so a large x is scaled down first.
TensorRef leading_half(const TensorRef& x) {
  const TensorRef scale = where(cast(x > 1, DType::kF64), 0x1p32, 1);
  const TensorRef scaled = x / scale;
  const TensorRef spread = scaled * (0x1p27 + 1);
  // The largest numbers would be rounded up to infinity.
  constexpr double kLargestHalf = 0x1.ffffff8p1023;
  return stop_gradient(minimum((spread - (spread - scaled)) * scale, kLargestHalf));
}

struct Divisor {
  TensorRef whole;
  TensorRef high;
  TensorRef low;
};

/// The rounded quotient may be one too large, which leaves a small rest of the other sign.
TensorRef without_multiples(const TensorRef& rest, const Divisor& divisor) {
  const TensorRef is_smaller = abs(rest) < divisor.whole;
  const TensorRef digit = where(is_smaller, 0, truncated(rest / divisor.whole));
  // A divisor that is not used may be infinite.
  return rest - digit * where(is_smaller, 0, divisor.high) - digit * where(is_smaller, 0, divisor.low);
}

}  // namespace

TensorRef exact_remainder(const Value& a, const Value& b, bool follows_divisor) {
  const TensorRef x = exact_operand(a);
  // An inexact divisor is larger than x, so its digits count only where it is added.
  const TensorRef y = b.wide_tensor();
  const TensorRef size = abs(y);
  const TensorRef high = leading_half(size);
  std::vector<Divisor> divisors = {{size, high, size - high}};
  for (int bits = kDigitBits; bits < quotient_bits(a, b); bits += kDigitBits) {
    const double base = std::ldexp(1, kDigitBits);
    const Divisor last = divisors.back();
    divisors.push_back({last.whole * base, last.high * base, last.low * base});
  }

  // The rest starts with the sign of a positive number. Unlike abs, `where` lets a gradient through at 0.
  const TensorRef is_negative = x < 0;
  TensorRef rest = where(is_negative, -x, x);
  for (const Divisor& divisor : std::views::reverse(divisors)) rest = without_multiples(rest, divisor);
  rest = where(rest < 0, rest + size, rest);
  rest = where(is_negative, -rest, rest);
  if (!follows_divisor) return rest;
  const TensorRef changes_sign = where(y < 0, rest > 0, rest < 0);
  return where(changes_sign, rest + exact_operand(b), rest);
}

}  // namespace lazuli::onnx_import
