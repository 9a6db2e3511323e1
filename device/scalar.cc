#include "lazuli/device/scalar.h"

#include <numbers>
#include <optional>
#include <vector>

#include "lazuli/device/arithmetic.h"
#include "lazuli/device/formula.h"

namespace lazuli::scalar {
namespace {

DType common_dtype(const Formula& formula, Scalar a, Scalar b) {
  if (a.formula() != nullptr) return a.dtype();
  return b.formula() != nullptr ? b.dtype() : formula.float_type();
}

/// The derivative of base^exponent by operand `which`. It is 0 where that operand makes no difference, as in 0^2.
Scalar power_slope(Scalar base, Scalar exponent, int which) {
  if (which == 0) return where(equal(exponent, 0), 0, exponent * pow(base, exponent - 1));
  return where(both(equal(base, 0), 0 <= exponent), 0, pow(base, exponent) * log(base));
}

/// What operand `which` of `instruction`, whose result is `y`, receives of the gradient `g`.
std::optional<Scalar> pass_back(const Instruction& instruction, int which, Scalar y, Scalar g) {
  const auto operand = [&](int index) { return Scalar(*y.formula(), instruction.slots[index]); };
  const Scalar x = operand(which);
  // clang-format off
  switch (instruction.opcode) {
    case Opcode::kCast: return cast(g, x.dtype());
    case Opcode::kNeg: return -g;
    case Opcode::kAbs: return g * sign(x);
    case Opcode::kExp: return g * y;
    case Opcode::kLog: return g / x;
    case Opcode::kSqrt: return g / (2 * y);
    case Opcode::kSin: return g * cos(x);
    case Opcode::kCos: return -g * sin(x);
    case Opcode::kPow: return g * power_slope(operand(0), operand(1), which);
    case Opcode::kTanh: return g * (1 - y * y);
    case Opcode::kErf: return g * (2 * std::numbers::inv_sqrtpi) * exp(-(x * x));
    case Opcode::kRowSum: return row_sum(g);
    case Opcode::kRowMax: return where(equal(x, y), row_sum(g) / row_sum(cast(equal(x, y), x.dtype())), 0);
    case Opcode::kAdd: return g;
    case Opcode::kSub: return which == 0 ? g : -g;
    case Opcode::kMul: return g * operand(1 - which);
    case Opcode::kDiv: return which == 0 ? g / operand(1) : -g * y / x;
    case Opcode::kMin:
    case Opcode::kMax: return where(equal(x, operand(1 - which)), g / 2, where(equal(x, y), g, 0));
    case Opcode::kWhere: return which == 1 ? where(operand(0), g, 0) : where(operand(0), 0, g);
    default: return std::nullopt;
  }
  // clang-format on
}

}  // namespace

DType Scalar::dtype() const { return formula_ == nullptr ? DType::kF32 : (*formula_)[value_].dtype; }

int Scalar::value_in(Formula& formula, DType dtype) const {
  return formula_ == nullptr ? formula.add_constant(number_, dtype) : value_;
}

Scalar unary(Opcode opcode, Scalar x) {
  Formula& formula = *x.formula();
  return {formula, formula.add({.opcode = opcode, .dtype = x.dtype(), .slots = {x.value(), kNoValue, kNoValue}})};
}

Scalar binary(Opcode opcode, Scalar a, Scalar b) {
  Formula& formula = *(a.formula() != nullptr ? a : b).formula();
  const DType dtype = common_dtype(formula, a, b);
  return {formula, formula.add({.opcode = opcode,
                                .dtype = compares(opcode) ? DType::kI32 : dtype,
                                .slots = {a.value_in(formula, dtype), b.value_in(formula, dtype), kNoValue}})};
}

Scalar cast(Scalar x, DType dtype) {
  if (x.formula() == nullptr) return converted(x.number(), dtype);
  if (x.dtype() == dtype) return x;
  Formula& formula = *x.formula();
  return {formula, formula.add({.opcode = Opcode::kCast, .dtype = dtype, .slots = {x.value(), kNoValue, kNoValue}})};
}

Scalar where(Scalar condition, Scalar then, Scalar otherwise) {
  if (condition.formula() == nullptr) return condition.number() != 0 ? then : otherwise;
  if (is_float(condition.dtype())) return where(equal(condition, 0), otherwise, then);
  Formula& formula = *condition.formula();
  const DType dtype = common_dtype(formula, then, otherwise);
  const std::array slots = {condition.value(), then.value_in(formula, dtype), otherwise.value_in(formula, dtype)};
  return {formula, formula.add({.opcode = Opcode::kWhere, .dtype = dtype, .slots = slots})};
}

Scalar batch_size(Scalar beside) {
  Formula& formula = *beside.formula();
  return {formula, formula.add({.opcode = Opcode::kBatchSize, .dtype = formula.float_type()})};
}

Scalar differentiate(Scalar y, Scalar x, Scalar upstream) {
  Formula& formula = *x.formula();
  const int first = x.value();
  const int last = y.value_in(formula, x.dtype());

  std::vector<bool> depends(formula.size());
  depends[first] = true;
  for (int value = first + 1; value <= last; ++value) {
    for (const int operand : formula[value].operands()) {
      if (depends[operand] && is_float(formula[value].dtype)) depends[value] = true;
    }
  }

  std::vector<std::optional<Scalar>> gradients(formula.size());
  gradients[last] = upstream;
  for (int value = last; value > first; --value) {
    const std::optional<Scalar> gradient = gradients[value];
    const Instruction instruction = formula[value];  // A copy: the formula grows below.
    for (int which = 0; gradient && which < arity_of(instruction.opcode); ++which) {
      if (!depends[instruction.slots[which]]) continue;
      std::optional<Scalar>& sum = gradients[instruction.slots[which]];
      if (const auto part = pass_back(instruction, which, {formula, value}, *gradient))
        sum = sum ? *sum + *part : *part;
    }
  }
  return gradients[first].value_or(Scalar(formula, formula.add_constant(0, x.dtype())));
}

}  // namespace lazuli::scalar
