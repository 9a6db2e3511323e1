#include "lazuli/device/kernel/scalar.h"

#include <array>
#include <stdexcept>

#include "lazuli/base/format.h"
#include "lazuli/device/kernel/formula.h"
#include "lazuli/device/tensor/element.h"

namespace lazuli::scalar {
namespace {

/// The formula that an operation on `a` and `b` is added to.
Formula& formula_of(const char* operation, Scalar a, Scalar b) {
  if (a.formula() != nullptr) return *a.formula();
  if (b.formula() != nullptr) return *b.formula();
  throw std::invalid_argument(formatted("%s needs an operand that is not a plain number", operation));
}

/// The type that an operation on `a` and `b` works in. A plain number has none of its own.
DType common_dtype(const Formula& formula, Scalar a, Scalar b) {
  if (a.formula() != nullptr) return a.dtype();
  return b.formula() != nullptr ? b.dtype() : formula.float_type();
}

}  // namespace

DType Scalar::dtype() const { return formula_ == nullptr ? DType::kF32 : (*formula_)[value_].dtype; }

int Scalar::value_in(Formula& formula, DType dtype) const {
  return formula_ == nullptr ? formula.add_constant(number_, dtype) : value_;
}

Scalar unary(Opcode opcode, Scalar x) {
  Formula& formula = formula_of(name_of(opcode), x, x);
  // Back ends negate only floats.
  if (is_integer(x.dtype()) && opcode == Opcode::kNeg) return 0 - x;
  if (is_integer(x.dtype()) && opcode == Opcode::kAbs) return max(x, 0 - x);

  const std::array slots = {x.value(), kNoValue, kNoValue};
  return {formula, formula.add({.opcode = opcode, .dtype = result_type_of(opcode, x.dtype()), .slots = slots})};
}

Scalar binary(Opcode opcode, Scalar a, Scalar b) {
  Formula& formula = formula_of(name_of(opcode), a, b);
  const DType dtype = common_dtype(formula, a, b);
  const std::array slots = {a.value_in(formula, dtype), b.value_in(formula, dtype), kNoValue};
  return {formula, formula.add({.opcode = opcode, .dtype = result_type_of(opcode, dtype), .slots = slots})};
}

Scalar cast(Scalar x, DType dtype) {
  if (x.formula() == nullptr) return converted(x.number(), dtype);
  if (x.dtype() == dtype) return x;

  // Back ends convert a narrow type only from and to its wide one.
  if (is_narrow(x.dtype()) && dtype != widened(x.dtype())) return cast(cast(x, widened(x.dtype())), dtype);
  if (is_narrow(dtype) && x.dtype() != widened(dtype))
    return cast(dtype == DType::kBool ? equal(x, 0) ^ 1 : cast(x, widened(dtype)), dtype);
  Formula& formula = *x.formula();
  return {formula, formula.add({.opcode = Opcode::kCast, .dtype = dtype, .slots = {x.value(), kNoValue, kNoValue}})};
}

Scalar where(Scalar condition, Scalar then, Scalar otherwise) {
  if (condition.formula() == nullptr) return condition.number() != 0 ? then : otherwise;
  if (condition.dtype() != kPredicateType) return where(equal(condition, 0), otherwise, then);

  Formula& formula = *condition.formula();
  const DType dtype = common_dtype(formula, then, otherwise);
  const std::array slots = {condition.value(), then.value_in(formula, dtype), otherwise.value_in(formula, dtype)};
  return {formula, formula.add({.opcode = Opcode::kWhere, .dtype = dtype, .slots = slots})};
}

Scalar batch_size(Scalar beside) {
  Formula& formula = *beside.formula();
  return {formula, formula.add({.opcode = Opcode::kBatchSize, .dtype = formula.float_type()})};
}

}  // namespace lazuli::scalar
