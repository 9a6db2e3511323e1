// Evaluating one opcode on the host, for constant folding and for the CPU's kernels of 64 bits.
#pragma once

#include <cmath>
#include <concepts>
#include <limits>
#include <type_traits>

#include "lazuli/device/kernel/formula.h"
#include "lazuli/device/tensor/element.h"

namespace lazuli {

/// The result of reducing no terms with `combine`, which is kAdd or kMax.
constexpr double identity_of(Opcode combine) {
  return combine == Opcode::kAdd ? 0 : -std::numeric_limits<double>::infinity();
}

/// Applies an elementwise opcode to doubles. Operands beyond its arity are ignored. It is always inlined, so that in a
/// loop over one opcode the switch disappears.
[[gnu::always_inline]] inline double compute_in_f64(Opcode opcode, double a, double b, double c) {
  // clang-format off
  switch (opcode) {
    case Opcode::kNeg: return -a;
    case Opcode::kAbs: return std::abs(a);
    case Opcode::kFloor: return std::floor(a);
    case Opcode::kRound: return std::nearbyint(a);
    case Opcode::kSqrt: return std::sqrt(a);
    case Opcode::kExp: return std::exp(a);
    case Opcode::kLog: return std::log(a);
    case Opcode::kSin: return std::sin(a);
    case Opcode::kCos: return std::cos(a);
    case Opcode::kTanh: return std::tanh(a);
    case Opcode::kErf: return std::erf(a);
    case Opcode::kAdd: return a + b;
    case Opcode::kSub: return a - b;
    case Opcode::kMul: return a * b;
    case Opcode::kDiv: return a / b;
    case Opcode::kMin: return a < b || std::isnan(a) ? a : b;
    case Opcode::kMax: return a > b || std::isnan(a) ? a : b;
    case Opcode::kPow: return std::pow(a, b);
    case Opcode::kRemainder: return std::fmod(a, b);
    case Opcode::kLess: return a < b;
    case Opcode::kLessEqual: return a <= b;
    case Opcode::kEqual: return a == b;
    case Opcode::kWhere: return a != 0 ? b : c;
    case Opcode::kCast: return a;

    // These are not elementwise functions of floats.
    case Opcode::kConstant: case Opcode::kLoad: case Opcode::kBatchSize: case Opcode::kProduct:
    case Opcode::kRowSum: case Opcode::kRowMax:
    case Opcode::kAnd: case Opcode::kOr: case Opcode::kXor: case Opcode::kShiftRight:
      break;
  }
  // clang-format on
  return std::numeric_limits<double>::quiet_NaN();
}

/// The same for an opcode that takes two integers, which wrap around.
template <std::signed_integral T>
[[gnu::always_inline]] inline T compute_on_integers(Opcode opcode, T a, T b) {
  using Bits = std::make_unsigned_t<T>;
  const auto x = static_cast<Bits>(a);
  const auto y = static_cast<Bits>(b);
  // clang-format off
  switch (opcode) {
    case Opcode::kAdd: return static_cast<T>(x + y);
    case Opcode::kSub: return static_cast<T>(x - y);
    case Opcode::kMul: return static_cast<T>(x * y);
    // The processor traps on dividing the lowest integer by -1.
    case Opcode::kDiv: return b == 0 ? 0 : (b == -1 ? static_cast<T>(0 - x) : a / b);
    case Opcode::kRemainder: return b == 0 || b == -1 ? 0 : a % b;
    case Opcode::kMin: return a < b ? a : b;
    case Opcode::kMax: return a > b ? a : b;
    case Opcode::kLess: return a < b;
    case Opcode::kLessEqual: return a <= b;
    case Opcode::kEqual: return a == b;
    case Opcode::kAnd: return a & b;
    case Opcode::kOr: return a | b;
    case Opcode::kXor: return a ^ b;
    case Opcode::kShiftRight: return static_cast<T>(x >> (y % (8 * sizeof(T))));
    // These do not take two integers.
    case Opcode::kConstant: case Opcode::kLoad: case Opcode::kBatchSize: case Opcode::kProduct:
    case Opcode::kNeg: case Opcode::kAbs: case Opcode::kFloor: case Opcode::kRound: case Opcode::kCast:
    case Opcode::kSqrt: case Opcode::kExp: case Opcode::kLog: case Opcode::kSin: case Opcode::kCos:
    case Opcode::kTanh: case Opcode::kErf: case Opcode::kPow: case Opcode::kRowSum: case Opcode::kRowMax:
    case Opcode::kWhere:
      break;
  }
  // clang-format on
  return 0;
}

/// LZ_CAST of an integer to an integer or a bool.
inline int64_t wrapped(int64_t value, DType dtype) {
  return visit_dtype(dtype, [&]<typename T>(T) -> int64_t {
    if constexpr (std::integral<T>) return static_cast<T>(value);
    return value;
  });
}

/// Applies an opcode of one or two operands, which are of the type `operands`, and rounds the result to its own.
Exact compute(Opcode opcode, DType operands, DType result, Exact a, Exact b = 0);

}  // namespace lazuli
