#include "lazuli/device/kernel/scalar.h"

#include <numbers>
#include <optional>
#include <vector>

#include <stdexcept>
#include "lazuli/base/format.h"
#include "lazuli/device/kernel/arithmetic.h"
#include "lazuli/device/kernel/formula.h"

namespace lazuli::scalar {
namespace {

/// The formula that an operation on `a` and `b` is added to.
Formula& formula_of(const char* operation, Scalar a, Scalar b) {
  if (a.formula() != nullptr) return *a.formula();
  if (b.formula() != nullptr) return *b.formula();
  throw std::invalid_argument(formatted("%s needs an operand that is not a plain number", operation));
}

DType common_dtype(const Formula& formula, Scalar a, Scalar b) {
  if (a.formula() != nullptr) return a.dtype();
  return b.formula() != nullptr ? b.dtype() : formula.float_type();
}

/// The derivative of base^exponent by operand `which`. It is 0 where that operand makes no difference, as in 0^2.
Scalar power_slope(Scalar base, Scalar exponent, int which) {
  if (which == 0) return where(equal(exponent, 0), 0, exponent * pow(base, exponent - 1));
  return where(both(equal(base, 0), 0 <= exponent), 0, pow(base, exponent) * log(base));
}

/// Where an exponential has overflowed in a divisor, as in a sigmoid far below 0, a gradient of 0 reaches it.
Scalar times_exponential(Scalar g, Scalar y) { return where(both(equal(g, 0), equal(y, INFINITY)), 0, g * y); }

/// What operand `which` of `instruction`, whose result is `y`, receives of the gradient `g`.
std::optional<Scalar> times_slope(const Instruction& instruction, int which, Scalar y, Scalar g) {
  const auto operand = [&](int index) { return Scalar(*y.formula(), instruction.slots[index]); };
  const Scalar x = operand(which);
  // clang-format off
  switch (instruction.opcode) {
    case Opcode::kCast: return cast(g, x.dtype());
    case Opcode::kNeg: return -g;
    case Opcode::kAbs: return g * sign(x);
    case Opcode::kExp: return times_exponential(g, y);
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
    default: return std::nullopt;
  }
  // clang-format on
}

/// A gradient on its way back. Behind a `where` it counts only where its branch was chosen. That choice is made last:
/// a zero that went through the branch's slopes could become NaN.
struct PartialGradient {
  Scalar value;
  /// An i32 that is not 0 where it counts for nothing. There is none if it counts everywhere.
  std::optional<Scalar> is_dropped;

  Scalar resolved() const { return is_dropped ? where(*is_dropped, 0, value) : value; }
};

PartialGradient sum_of(const PartialGradient& a, const PartialGradient& b) {
  if (!a.is_dropped || !b.is_dropped) return {a.resolved() + b.resolved()};
  if (a.is_dropped->value() == b.is_dropped->value()) return {a.value + b.value, a.is_dropped};
  return {a.resolved() + b.resolved(), where(*a.is_dropped, *b.is_dropped, 0)};
}

std::optional<PartialGradient> pass_back(const Instruction& instruction, int which, Scalar y, PartialGradient g) {
  if (instruction.opcode == Opcode::kWhere) {
    const Scalar condition(*y.formula(), instruction.slots[0]);
    const Scalar takes_other = which == 2 ? condition : equal(condition, 0);
    return PartialGradient{g.value, g.is_dropped ? either(*g.is_dropped, takes_other) : takes_other};
  }
  if (reduces_row(instruction.opcode)) g = {g.resolved()};
  const std::optional<Scalar> value = times_slope(instruction, which, y, g.value);
  return value ? std::optional(PartialGradient{*value, g.is_dropped}) : std::nullopt;
}

}  // namespace

DType Scalar::dtype() const { return formula_ == nullptr ? DType::kF32 : (*formula_)[value_].dtype; }

int Scalar::value_in(Formula& formula, DType dtype) const {
  return formula_ == nullptr ? formula.add_constant(number_, dtype) : value_;
}

Scalar unary(Opcode opcode, Scalar x) {
  Formula& formula = formula_of(name_of(opcode), x, x);
  return {formula, formula.add({.opcode = opcode, .dtype = x.dtype(), .slots = {x.value(), kNoValue, kNoValue}})};
}

Scalar binary(Opcode opcode, Scalar a, Scalar b) {
  Formula& formula = formula_of(name_of(opcode), a, b);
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

  std::vector<std::optional<PartialGradient>> gradients(formula.size());
  gradients[last] = {upstream};
  for (int value = last; value > first; --value) {
    const std::optional<PartialGradient> gradient = gradients[value];
    const Instruction instruction = formula[value];  // A copy: the formula grows below.
    for (int which = 0; gradient && which < arity_of(instruction.opcode); ++which) {
      if (!depends[instruction.slots[which]]) continue;
      std::optional<PartialGradient>& sum = gradients[instruction.slots[which]];
      if (const auto part = pass_back(instruction, which, {formula, value}, *gradient)) {
        sum = sum ? sum_of(*sum, *part) : *part;
      }
    }
  }
  const std::optional<PartialGradient>& found = gradients[first];
  return found ? found->resolved() : Scalar(formula, formula.add_constant(0, x.dtype()));
}

}  // namespace lazuli::scalar
