// Elements and opcodes on the host, one at a time. A double holds a value of any DType exactly.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>

#include "lazuli/device/kernel/formula.h"

namespace lazuli {

/// Whether `value`, without its fraction, is an i32.
inline bool fits_i32(double value) { return value > INT32_MIN - 1.0 && value < INT32_MAX + 1.0; }

/// As LZ_CAST.
inline double converted(double value, DType dtype) {
  if (dtype != DType::kI32) return dtype == DType::kF32 ? static_cast<float>(value) : value;
  return std::isnan(value) ? 0 : static_cast<int32_t>(std::clamp<double>(value, INT32_MIN, INT32_MAX));
}

inline double read_element(const void* elements, DType dtype, int64_t position) {
  if (dtype == DType::kF64) return static_cast<const double*>(elements)[position];
  if (dtype == DType::kF32) return static_cast<const float*>(elements)[position];
  return static_cast<const int32_t*>(elements)[position];
}

inline void write_element(void* elements, DType dtype, int64_t position, double value) {
  if (dtype == DType::kF64) static_cast<double*>(elements)[position] = value;
  if (dtype == DType::kF32) static_cast<float*>(elements)[position] = static_cast<float>(value);
  if (dtype == DType::kI32) static_cast<int32_t*>(elements)[position] = static_cast<int32_t>(converted(value, dtype));
}

/// Any opcode with operands but a row fold, in f64.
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
    default: return a;
  }
  // clang-format on
}

/// The same for a result of any type.
double compute(Opcode opcode, DType result, double a, double b, double c);

}  // namespace lazuli
