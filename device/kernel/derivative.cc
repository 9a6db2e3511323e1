// Reverse-mode differentiation of a formula. The gradient is written into the same formula, as ordinary instructions,
// so it can be fused and differentiated again.
#include <cmath>
#include <numbers>
#include <optional>
#include <vector>

#include "lazuli/device/kernel/formula.h"
#include "lazuli/device/kernel/scalar.h"

namespace lazuli::scalar {
namespace {

/// The derivative of base^exponent by operand `which`. It is 0 where that operand makes no difference, as in 0^2.
Scalar power_derivative(Scalar base, Scalar exponent, int which) {
  if (which == 0) return where(equal(exponent, 0), 0, exponent * pow(base, exponent - 1));
  return where(both(equal(base, 0), 0 <= exponent), 0, pow(base, exponent) * log(base));
}

/// g * y, for y = exp(x), except that 0 * infinity is 0. That case arises where the exponential has overflowed in a
/// divisor, as in a sigmoid far below 0, whose true gradient is 0.
Scalar times_exponential(Scalar g, Scalar y) { return where(both(equal(g, 0), equal(y, INFINITY)), 0, g * y); }

/// The derivative rules. For y = opcode(operands), this is the gradient of operand `which`, called x, given the
/// gradient g of y.
Scalar operand_gradient(const Instruction& instruction, int which, Scalar y, Scalar g) {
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
    case Opcode::kPow: return g * power_derivative(operand(0), operand(1), which);
    case Opcode::kTanh: return g * (1 - y * y);
    case Opcode::kErf: return g * (2 * std::numbers::inv_sqrtpi) * exp(-(x * x));
    case Opcode::kRowSum: return row_sum(g);
    case Opcode::kRowMax: return where(equal(x, y), row_sum(g) / row_sum(cast(equal(x, y), x.dtype())), 0);
    case Opcode::kAdd: return g;
    case Opcode::kSub: return which == 0 ? g : -g;
    case Opcode::kMul: return g * operand(1 - which);
    case Opcode::kDiv: return which == 0 ? g / operand(1) : -g * y / x;
    case Opcode::kRemainder: return which == 0 ? g : -g * round((operand(0) - y) / x);
    case Opcode::kMin:
    case Opcode::kMax: return where(equal(x, operand(1 - which)), g / 2, where(equal(x, y), g, 0));
    case Opcode::kWhere: return g;  // backpropagate() masks it.

    // The table gives these no derivative.
    case Opcode::kConstant: case Opcode::kLoad: case Opcode::kBatchSize: case Opcode::kProduct:
    case Opcode::kFloor: case Opcode::kRound: case Opcode::kLess: case Opcode::kLessEqual: case Opcode::kEqual:
    case Opcode::kAnd: case Opcode::kOr: case Opcode::kXor: case Opcode::kShiftRight:
      break;
  }
  // clang-format on
  return 0;
}

/// A gradient on its way back through the branch of a `where`. It counts only where that branch was chosen.
///
/// The mask travels beside the gradient, and is applied last. Applying it at the `where` would not do: in
/// where(x > 0, sqrt(x), 0) the zero gradient at x = -1 would be divided by 2 * sqrt(x), and become NaN.
struct MaskedGradient {
  Scalar value;
  /// A predicate that is not 0 where the gradient does not count. There is none if it counts everywhere.
  std::optional<Scalar> is_dropped;

  Scalar with_mask_applied() const { return is_dropped ? where(*is_dropped, 0, value) : value; }
};

MaskedGradient sum_of(const MaskedGradient& a, const MaskedGradient& b) {
  if (!a.is_dropped || !b.is_dropped) return {a.with_mask_applied() + b.with_mask_applied()};

  const bool have_same_mask = a.is_dropped->value() == b.is_dropped->value();
  if (have_same_mask) return {a.value + b.value, a.is_dropped};

  // The sum is dropped where both of its terms are.
  return {a.with_mask_applied() + b.with_mask_applied(), where(*a.is_dropped, *b.is_dropped, 0)};
}

/// The gradient of operand `which` of `instruction`, given the gradient `g` of its result `y`.
MaskedGradient backpropagate(const Instruction& instruction, int which, Scalar y, MaskedGradient g) {
  if (instruction.opcode == Opcode::kWhere) {
    const Scalar condition(*y.formula(), instruction.slots[0]);
    const Scalar takes_other_branch = which == 2 ? condition : equal(condition, 0);
    g.is_dropped = g.is_dropped ? either(*g.is_dropped, takes_other_branch) : takes_other_branch;
  }

  // A reduction mixes the elements of a row, whose masks may differ.
  if (reduces_row(instruction.opcode)) g = {g.with_mask_applied()};
  return {operand_gradient(instruction, which, y, g.value), g.is_dropped};
}

/// Marks `source`, and the float values up to `last` that are computed from it through floats.
std::vector<bool> find_dependents(const Formula& formula, int source, int last) {
  std::vector<bool> depends(formula.size());
  depends[source] = true;
  for (int value = source + 1; value <= last; ++value) {
    for (const int operand : formula[value].operands()) {
      if (depends[operand] && is_float(formula[value].dtype)) depends[value] = true;
    }
  }
  return depends;
}

}  // namespace

Scalar differentiate(Scalar y, Scalar x, Scalar upstream) {
  Formula& formula = *x.formula();
  const int first = x.value();
  const int last = y.value_in(formula, x.dtype());
  const std::vector<bool> depends_on_x = find_dependents(formula, first, last);

  std::vector<std::optional<MaskedGradient>> gradients(formula.size());
  gradients[last] = {upstream};
  for (int value = last; value > first; --value) {
    const Instruction instruction = formula[value];  // A copy, since the formula grows below.
    if (!gradients[value] || !traits_of(instruction.opcode).has_derivative) continue;

    for (int which = 0; which < arity_of(instruction.opcode); ++which) {
      const int operand = instruction.slots[which];
      if (!depends_on_x[operand]) continue;
      const MaskedGradient term = backpropagate(instruction, which, {formula, value}, *gradients[value]);
      gradients[operand] = gradients[operand] ? sum_of(*gradients[operand], term) : term;
    }
  }

  if (gradients[first]) return gradients[first]->with_mask_applied();
  return {formula, formula.add_constant(0, x.dtype())};
}

}  // namespace lazuli::scalar
