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

double saturated_to_i32(double x) {
  return std::isnan(x) ? 0 : std::trunc(std::clamp<double>(x, INT32_MIN, INT32_MAX)) + 0.0;
}

double wrapped_to_i32(int64_t x) { return static_cast<int32_t>(x); }

}  // namespace

double apply(const Instruction& instruction, double a, double b, double c) {
  const bool gives_float = is_float(instruction.dtype);
  // The operands as integers, for the opcodes whose operands have the type of their result.
  const auto x = [a] { return static_cast<int64_t>(a); };
  const auto y = [b] { return static_cast<int64_t>(b); };

  // clang-format off
  switch (instruction.opcode) {
    case Opcode::kNeg: return -a;
    case Opcode::kAbs: return std::fabs(a);
    case Opcode::kFloor: return std::floor(a);
    case Opcode::kRound: return nearest_integer(a);
    case Opcode::kCast: return gives_float ? a : saturated_to_i32(a);
    case Opcode::kSqrt: return std::sqrt(a);
    case Opcode::kExp: return std::exp(a);
    case Opcode::kLog: return std::log(a);
    case Opcode::kSin: return std::sin(a);
    case Opcode::kCos: return std::cos(a);
    case Opcode::kTanh: return std::tanh(a);
    case Opcode::kErf: return std::erf(a);
    case Opcode::kAdd: return gives_float ? a + b : wrapped_to_i32(x() + y());
    case Opcode::kSub: return gives_float ? a - b : wrapped_to_i32(x() - y());
    case Opcode::kMul: return gives_float ? a * b : wrapped_to_i32(x() * y());
    case Opcode::kDiv: return gives_float ? a / b : wrapped_to_i32(y() == 0 ? 0 : x() / y());
    case Opcode::kMin: return -maximum(-a, -b);
    case Opcode::kMax: return maximum(a, b);
    case Opcode::kPow: return std::pow(a, b);
    case Opcode::kLess: return a < b ? 1 : 0;
    case Opcode::kLessEqual: return a <= b ? 1 : 0;
    case Opcode::kEqual: return a == b ? 1 : 0;
    case Opcode::kAnd: return wrapped_to_i32(x() & y());
    case Opcode::kOr: return wrapped_to_i32(x() | y());
    case Opcode::kXor: return wrapped_to_i32(x() ^ y());
    case Opcode::kShiftRight: return wrapped_to_i32((x() & UINT32_MAX) >> (y() & 31));
    case Opcode::kWhere: return a != 0 ? b : c;
    case Opcode::kConstant: return instruction.constant;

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

double rounded_to(DType dtype, double value) {
  switch (dtype) {
    case DType::kF32:
      return static_cast<float>(value);
    case DType::kF64:
    case DType::kI32:
      break;
  }
  return value;
}

double identity_of(Opcode combine) { return combine == Opcode::kAdd ? 0 : -std::numeric_limits<double>::infinity(); }

double combined(Opcode combine, double total, double term) {
  return combine == Opcode::kAdd ? total + term : maximum(total, term);
}

}  // namespace lazuli::reference
