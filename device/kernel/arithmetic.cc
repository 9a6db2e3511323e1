#include "lazuli/device/kernel/arithmetic.h"

#include <concepts>
#include <cstdint>
#include <type_traits>

namespace lazuli {
namespace {

/// Computes in 64 bits, which hold every intermediate result, and then wraps around as T does.
template <std::integral T>
T compute_on_integers(Opcode opcode, double a, double b, double c) {
  static_assert(sizeof(T) < sizeof(int64_t));
  constexpr int64_t kBits = 8 * sizeof(T);
  const auto x = static_cast<int64_t>(a);
  const auto y = static_cast<int64_t>(b);

  // clang-format off
  switch (opcode) {
    case Opcode::kAdd: return static_cast<T>(x + y);
    case Opcode::kSub: return static_cast<T>(x - y);
    case Opcode::kMul: return static_cast<T>(x * y);
    case Opcode::kDiv: return y == 0 ? 0 : static_cast<T>(x / y);
    case Opcode::kAnd: return static_cast<T>(x & y);
    case Opcode::kOr: return static_cast<T>(x | y);
    case Opcode::kXor: return static_cast<T>(x ^ y);
    case Opcode::kShiftRight: return static_cast<T>(static_cast<std::make_unsigned_t<T>>(x) >> (y & (kBits - 1)));

    // These choose one of their operands, or are not defined on integers.
    case Opcode::kMin: case Opcode::kMax: case Opcode::kWhere:
    case Opcode::kConstant: case Opcode::kLoad: case Opcode::kBatchSize: case Opcode::kProduct:
    case Opcode::kNeg: case Opcode::kAbs: case Opcode::kFloor: case Opcode::kRound: case Opcode::kCast:
    case Opcode::kSqrt: case Opcode::kExp: case Opcode::kLog: case Opcode::kSin: case Opcode::kCos:
    case Opcode::kTanh: case Opcode::kErf: case Opcode::kPow: case Opcode::kRowSum: case Opcode::kRowMax:
    case Opcode::kLess: case Opcode::kLessEqual: case Opcode::kEqual:
      break;
  }
  // clang-format on
  return cast_element<T>(compute_in_f64(opcode, a, b, c));
}

}  // namespace

double compute(Opcode opcode, DType result, double a, double b, double c) {
  // The result of a cast or a comparison may be an integer although its operands are floats.
  const bool has_type_of_operands = traits_of(opcode).result == ResultType::kSame;
  return visit_dtype(result, [&]<typename T>(T) -> double {
    if constexpr (std::integral<T>) {
      if (has_type_of_operands) return compute_on_integers<T>(opcode, a, b, c);
    }
    return cast_element<T>(compute_in_f64(opcode, a, b, c));
  });
}

}  // namespace lazuli
