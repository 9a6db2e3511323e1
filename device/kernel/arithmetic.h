// Evaluating one opcode on the host, for constant folding and for the CPU's f64 kernels.
#pragma once

#include <cmath>
#include <limits>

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

/// The same for a result of any type, which it is rounded to. Integer arithmetic wraps around.
double compute(Opcode opcode, DType result, double a, double b, double c);

}  // namespace lazuli
