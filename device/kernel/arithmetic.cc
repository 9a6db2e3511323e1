#include "lazuli/device/kernel/arithmetic.h"

#include "lazuli/device/tensor/element.h"

namespace lazuli {

Exact compute(Opcode opcode, DType operands, DType result, Exact a, Exact b) {
  if (opcode == Opcode::kCast) {
    return is_float(operands) || is_float(result) ? converted(a, result) : wrapped(static_cast<int64_t>(a), result);
  }
  if (is_float(operands))
    return converted(compute_in_f64(opcode, static_cast<double>(a), static_cast<double>(b), 0), result);
  if (operands == DType::kI64) return compute_on_integers(opcode, static_cast<int64_t>(a), static_cast<int64_t>(b));
  return compute_on_integers(opcode, static_cast<int32_t>(a), static_cast<int32_t>(b));
}

}  // namespace lazuli
