#include "lazuli/backends/reference/reference_arithmetic.h"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <limits>

namespace lazuli::reference {
namespace {

constexpr double kNotANumber = std::numeric_limits<double>::quiet_NaN();

double maximum(double a, double b) { return std::isnan(a) || std::isnan(b) ? kNotANumber : std::fmax(a, b); }

/// The remainder is the distance from the nearest integer, with ties to even, whatever the rounding mode.
double nearest_integer(double x) { return std::isinf(x) ? x : x - std::remainder(x, 1.0); }

/// The integer of `dtype` that is congruent to `bits`.
Exact wrapped_to(DType dtype, uint64_t bits) {
  if (dtype == DType::kI64) return static_cast<Exact>(static_cast<int64_t>(bits));
  const uint64_t count = uint64_t{1} << (8 * size_of(dtype));
  const auto rest = static_cast<Exact>(bits % count);
  return rest > traits_of(dtype).highest ? rest - static_cast<Exact>(count) : rest;
}

uint64_t bits_of(Exact integer) { return static_cast<uint64_t>(static_cast<int64_t>(integer)); }

Exact cast(DType from, DType to, Exact x) {
  if (is_float(to)) return x;
  if (to == DType::kBool) return x != 0 ? 1 : 0;
  if (!is_float(from)) return wrapped_to(to, bits_of(x));
  return std::isnan(x) ? 0 : std::trunc(std::clamp(x, traits_of(to).lowest, traits_of(to).highest)) + 0.0;
}

/// The layout of an f16 or a bf16: a sign, then the exponent, and then the fraction.
struct ShortFormat {
  explicit ShortFormat(DType dtype)
      : fraction_bits(traits_of(dtype).digits - 1), bias(traits_of(dtype).max_exponent - 1) {}

  /// The exponent of the last binary place of `magnitude`.
  int last_place(double magnitude) const { return std::max(std::ilogb(magnitude), 1 - bias) - fraction_bits; }
  int infinity() const { return (2 * bias + 1) << fraction_bits; }

  int fraction_bits;
  int bias;
};

}  // namespace

Exact apply(const Instruction& instruction, DType operands, Exact a, Exact b, Exact c) {
  const DType dtype = instruction.dtype;
  const bool gives_float = is_float(dtype);
  // Floats are computed in double, and integers modulo 2^64.
  const auto x = static_cast<double>(a);
  const auto y = static_cast<double>(b);
  const auto wrapped = [&](uint64_t bits) { return wrapped_to(dtype, bits); };
  const auto remainder = [&] { return b == 0 ? 0 : std::fmod(a, b) + 0.0; };

  // clang-format off
  switch (instruction.opcode) {
    case Opcode::kNeg: return -x;
    case Opcode::kAbs: return std::fabs(x);
    case Opcode::kFloor: return std::floor(x);
    case Opcode::kRound: return nearest_integer(x);
    case Opcode::kCast: return cast(operands, dtype, a);
    case Opcode::kSqrt: return std::sqrt(x);
    case Opcode::kExp: return std::exp(x);
    case Opcode::kLog: return std::log(x);
    case Opcode::kSin: return std::sin(x);
    case Opcode::kCos: return std::cos(x);
    case Opcode::kTanh: return std::tanh(x);
    case Opcode::kErf: return std::erf(x);
    case Opcode::kAdd: return gives_float ? x + y : wrapped(bits_of(a) + bits_of(b));
    case Opcode::kSub: return gives_float ? x - y : wrapped(bits_of(a) - bits_of(b));
    case Opcode::kMul: return gives_float ? x * y : wrapped(bits_of(a) * bits_of(b));
    case Opcode::kDiv:
      if (gives_float) return x / y;
      return b == -1 ? wrapped(0 - bits_of(a)) : (b == 0 ? 0 : (a - remainder()) / b + 0.0);
    case Opcode::kRemainder: return gives_float ? std::fmod(x, y) : remainder();
    case Opcode::kMin: return gives_float ? -maximum(-x, -y) : std::min(a, b);
    case Opcode::kMax: return gives_float ? maximum(x, y) : std::max(a, b);
    case Opcode::kPow: return std::pow(x, y);
    case Opcode::kLess: return a < b ? 1 : 0;
    case Opcode::kLessEqual: return a <= b ? 1 : 0;
    case Opcode::kEqual: return a == b ? 1 : 0;
    case Opcode::kAnd: return wrapped(bits_of(a) & bits_of(b));
    case Opcode::kOr: return wrapped(bits_of(a) | bits_of(b));
    case Opcode::kXor: return wrapped(bits_of(a) ^ bits_of(b));
    case Opcode::kShiftRight:
      return wrapped(dtype == DType::kI64 ? bits_of(a) >> bits_of(b) % 64 : (bits_of(a) & UINT32_MAX) >> bits_of(b) % 32);
    case Opcode::kWhere: return a != 0 ? b : c;
    case Opcode::kConstant: return instruction.exact_constant();
    // These depend on the kernel, which computes them itself.
    case Opcode::kLoad:
    case Opcode::kBatchSize:
    case Opcode::kProduct:
    case Opcode::kRowSum:
    case Opcode::kRowMax: break;
  }
  // clang-format on
  return kNotANumber;
}

Exact rounded_to(DType dtype, Exact value) {
  if (dtype == DType::kF32) return static_cast<float>(value);
  if (!is_float(dtype)) return value;
  const auto x = static_cast<double>(value);
  if (dtype == DType::kF64 || x == 0 || !std::isfinite(x)) return x;

  const int place = ShortFormat(dtype).last_place(std::fabs(x));
  const double magnitude = std::ldexp(nearest_integer(std::ldexp(std::fabs(x), -place)), place);
  return std::copysign(magnitude > traits_of(dtype).highest ? HUGE_VAL : magnitude, x);
}

double decode(DType dtype, uint16_t bits) {
  const ShortFormat format(dtype);
  const int rest = bits & 0x7fff;
  const int exponent = rest >> format.fraction_bits;
  // A subnormal number has the exponent of the smallest normal one, but no leading 1.
  const int digits = rest - (std::max(exponent - 1, 0) << format.fraction_bits);
  double magnitude = std::ldexp(digits, std::max(exponent, 1) - format.bias - format.fraction_bits);
  if (rest >= format.infinity()) magnitude = rest == format.infinity() ? HUGE_VAL : kNotANumber;
  return rest == bits ? magnitude : -magnitude;
}

uint16_t encode(DType dtype, double value) {
  const ShortFormat format(dtype);
  const double magnitude = std::fabs(value);
  int rest = std::isnan(value) ? 0x7fff : (magnitude == 0 ? 0 : format.infinity());
  if (std::isfinite(value) && magnitude > 0) {
    const int place = format.last_place(magnitude);
    const int exponent = place + format.fraction_bits + format.bias;
    rest = ((exponent - 1) << format.fraction_bits) + static_cast<int>(std::ldexp(magnitude, -place));
  }
  return static_cast<uint16_t>(std::signbit(value) ? rest + 0x8000 : rest);
}

Exact identity_of(Opcode combine, DType dtype) {
  if (combine == Opcode::kAdd) return 0;
  return is_float(dtype) ? -HUGE_VAL : traits_of(dtype).lowest;
}

Exact combined(Opcode combine, DType dtype, Exact total, Exact term) {
  return apply({.opcode = combine, .dtype = dtype}, dtype, total, term, 0);
}

}  // namespace lazuli::reference
