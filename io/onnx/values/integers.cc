#include "lazuli/io/onnx/values/integers.h"

#include <cmath>

#include "lazuli/base/format.h"
#include "lazuli/base/text.h"
#include "lazuli/device/kernel/arithmetic.h"
#include "lazuli/device/tensor/element.h"
#include "lazuli/ops/ops.h"

namespace lazuli::onnx_import {
namespace {

/// The number of values of a type of up to 32 bits.
int64_t modulus_of(Type type) { return traits_of(type).highest - traits_of(type).lowest + 1; }

/// Other runtimes cast floats to the short types by way of int32, so a float within its range wraps around.
DType first_step_of_cast_to(Type type) { return widened(dtype_of(type)); }

/// What x86 gives, and so what models have been tried with. It must not be one that fails the run.
Exact masked_result_of_cast_to(Type type) {
  return type == Type::kUint64 ? 0 : traits_of(first_step_of_cast_to(type)).lowest;
}

std::optional<Number> symbolic_quotient(const Number& a, const Number& b) {
  if (const std::optional<Number> exact = fold_symbolic(Opcode::kDiv, a, b))
    return exact->is_plain() ? exact : truncated_symbolic(*exact);
  if (b.is_plain() || !a.is_nonnegative() || !b.is_nonnegative()) return std::nullopt;
  return Number::of_size(a.whole() / b.whole());
}

std::optional<Number> fold_symbolic_integers(Opcode opcode, const Number& a, const Number& b) {
  if (opcode == Opcode::kDiv) return symbolic_quotient(a, b);
  if (opcode != Opcode::kRemainder) return fold_symbolic(opcode, a, b);

  const std::optional<Number> quotient = symbolic_quotient(a, b);
  if (!quotient) return std::nullopt;
  return Number::ratio(a.whole() - quotient->whole() * b.whole(), 1, a.is_nonnegative());
}

/// Returns `x`, and fails the run if any of `is_bad` holds.
TensorRef failing_where(const TensorRef& is_bad, const TensorRef& x, const std::string& message) {
  // Only floats can be checked. This one is 0 unless it fails the run.
  const TensorRef mark = where(cast(is_bad, DType::kF32), INFINITY, 0);
  return x + cast(check_finite(mark, message), x.dtype());
}

}  // namespace

std::optional<Number> fold_integers(Opcode opcode, Type type, const Number& a, const Number& b) {
  if (!a.is_plain() || !b.is_plain()) return fold_symbolic_integers(opcode, a, b);
  if ((opcode == Opcode::kDiv || opcode == Opcode::kRemainder) && b.plain() == 0) return std::nullopt;
  if (opcode == Opcode::kNeg || (opcode == Opcode::kAbs && a.plain() < 0))
    return fold_integers(Opcode::kSub, type, 0, a);
  if (opcode == Opcode::kAbs) return a;

  const int64_t result = compute_on_integers(opcode, static_cast<int64_t>(a.plain()), static_cast<int64_t>(b.plain()));
  return wrapped(static_cast<Exact>(result), type);
}

std::optional<Number> wrapped(const Number& x, Type type) {
  const TypeTraits& range = traits_of(type);
  if (!x.is_plain())
    return range.highest >= INT32_MAX && (range.lowest < 0 || x.is_nonnegative()) ? std::optional(x) : std::nullopt;

  const auto value = static_cast<int64_t>(x.plain());
  if (value >= range.lowest && value <= range.highest) return static_cast<Exact>(value);
  if (type == Type::kUint64) return std::nullopt;
  const int64_t rest = value & (modulus_of(type) - 1);
  return static_cast<Exact>(rest > range.highest ? rest - modulus_of(type) : rest);
}

std::optional<Number> truncated(const Number& x, Type type, Undefined undefined) {
  if (!x.is_plain()) {
    const std::optional<Number> whole = truncated_symbolic(x);
    return whole ? wrapped(*whole, type) : std::nullopt;
  }
  if (fits_in(x.plain(), first_step_of_cast_to(type))) return wrapped(std::trunc(x.plain()), type);
  return undefined == Undefined::kIsMasked ? wrapped(masked_result_of_cast_to(type), type) : std::nullopt;
}

TensorRef wrapped(const TensorRef& x, Type type) {
  const DType dtype = dtype_of(type);
  TensorRef result = x.dtype() == dtype ? x : cast(x, dtype);
  const TypeTraits& range = traits_of(type);
  if (type == Type::kUint64)
    return failing_where(result < 0, result, "a uint64 is 2^63 or more, which is not supported.");
  if (type == Type::kBool || range.highest == traits_of(dtype).highest) return result;
  return remainder(result - range.lowest, modulus_of(type)) + range.lowest;
}

TensorRef truncated(const TensorRef& x, Type type, Undefined undefined) {
  const DType dtype = first_step_of_cast_to(type);
  if (undefined == Undefined::kFailsRun) return wrapped(cast(x, dtype), type);

  const TensorRef fits = abs(x) < -traits_of(dtype).lowest;
  return wrapped(where(fits, cast(where(fits, x, 0), dtype), masked_result_of_cast_to(type)), type);
}

TensorRef checked_input(const TensorRef& x, Type type) {
  const TypeTraits& range = traits_of(type);
  if (!x.valid() || is_float_type(type) || range.lowest == traits_of(x.dtype()).lowest) return x;
  return failing_where(not_equal(x, minimum(maximum(x, range.lowest), range.highest)), x,
                       formatted("input %s holds an integer outside its type's range of %d to %d.", quote(x.name()),
                                 range.lowest, range.highest));
}

}  // namespace lazuli::onnx_import
