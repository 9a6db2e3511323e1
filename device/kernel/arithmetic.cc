#include "lazuli/device/kernel/arithmetic.h"

namespace lazuli {

double compute(Opcode opcode, DType result, double a, double b, double c) {
  if (result != DType::kI32 || opcode == Opcode::kCast || compares(opcode)) {
    return converted(compute_in_f64(opcode, a, b, c), result);
  }
  const auto x = static_cast<int64_t>(a);
  const auto y = static_cast<int64_t>(b);
  const auto wrapped = [](int64_t value) { return static_cast<int32_t>(value); };
  // clang-format off
  switch (opcode) {
    case Opcode::kMul: return wrapped(x * y);
    case Opcode::kDiv: return y == 0 ? 0 : wrapped(x / y);
    case Opcode::kAnd: return wrapped(x & y);
    case Opcode::kOr: return wrapped(x | y);
    case Opcode::kXor: return wrapped(x ^ y);
    case Opcode::kShiftRight: return wrapped(static_cast<uint32_t>(x) >> (y & 31));
    default: return wrapped(static_cast<int64_t>(compute_in_f64(opcode, a, b, c)));
  }
  // clang-format on
}

}  // namespace lazuli
