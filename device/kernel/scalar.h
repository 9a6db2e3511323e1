// Writing a Formula as ordinary arithmetic: `where(x > 0, gradient, 0)`.
#pragma once

#include "lazuli/device/kernel/opcode.h"
#include "lazuli/device/tensor/shape.h"

namespace lazuli {
class Formula;
}  // namespace lazuli

namespace lazuli::scalar {

/// A value of a formula that is being written, or a plain number, which takes the type of the other operand.
/// Each operation needs at least one operand that is not a plain number, or it throws std::invalid_argument.
class Scalar {
 public:
  Scalar(Exact number) : number_(number) {}  // NOLINT(google-explicit-constructor)
  DType dtype() const;

  // The rest is internal.
  Scalar(Formula& formula, int value) : formula_(&formula), value_(value) {}
  /// Null for a plain number.
  Formula* formula() const { return formula_; }
  int value() const { return value_; }
  Exact number() const { return number_; }
  /// This value in `formula`, to which a plain number is added as a constant of `dtype`.
  int value_in(Formula& formula, DType dtype) const;

 private:
  Formula* formula_ = nullptr;
  int value_ = 0;
  Exact number_ = 0;
};

/// For an opcode with that many operands. The functions below name each.
Scalar unary(Opcode opcode, Scalar x);
Scalar binary(Opcode opcode, Scalar a, Scalar b);

inline Scalar operator-(Scalar x) { return unary(Opcode::kNeg, x); }
inline Scalar abs(Scalar x) { return unary(Opcode::kAbs, x); }
inline Scalar exp(Scalar x) { return unary(Opcode::kExp, x); }
inline Scalar log(Scalar x) { return unary(Opcode::kLog, x); }
inline Scalar sqrt(Scalar x) { return unary(Opcode::kSqrt, x); }
inline Scalar sin(Scalar x) { return unary(Opcode::kSin, x); }
inline Scalar cos(Scalar x) { return unary(Opcode::kCos, x); }
inline Scalar floor(Scalar x) { return unary(Opcode::kFloor, x); }
inline Scalar tanh(Scalar x) { return unary(Opcode::kTanh, x); }
inline Scalar erf(Scalar x) { return unary(Opcode::kErf, x); }
inline Scalar round(Scalar x) { return unary(Opcode::kRound, x); }
inline Scalar row_sum(Scalar x) { return unary(Opcode::kRowSum, x); }
inline Scalar row_max(Scalar x) { return unary(Opcode::kRowMax, x); }

inline Scalar operator+(Scalar a, Scalar b) { return binary(Opcode::kAdd, a, b); }
inline Scalar operator-(Scalar a, Scalar b) { return binary(Opcode::kSub, a, b); }
inline Scalar operator*(Scalar a, Scalar b) { return binary(Opcode::kMul, a, b); }
inline Scalar operator/(Scalar a, Scalar b) { return binary(Opcode::kDiv, a, b); }
inline Scalar min(Scalar a, Scalar b) { return binary(Opcode::kMin, a, b); }
inline Scalar max(Scalar a, Scalar b) { return binary(Opcode::kMax, a, b); }
inline Scalar pow(Scalar a, Scalar b) { return binary(Opcode::kPow, a, b); }
/// C's fmod, and % for integers.
inline Scalar fmod(Scalar a, Scalar b) { return binary(Opcode::kRemainder, a, b); }
inline Scalar operator<(Scalar a, Scalar b) { return binary(Opcode::kLess, a, b); }
inline Scalar operator>(Scalar a, Scalar b) { return b < a; }
inline Scalar operator<=(Scalar a, Scalar b) { return binary(Opcode::kLessEqual, a, b); }
inline Scalar operator>=(Scalar a, Scalar b) { return b <= a; }
inline Scalar equal(Scalar a, Scalar b) { return binary(Opcode::kEqual, a, b); }
inline Scalar both(Scalar a, Scalar b) { return binary(Opcode::kAnd, a, b); }
inline Scalar either(Scalar a, Scalar b) { return binary(Opcode::kOr, a, b); }
inline Scalar operator^(Scalar a, Scalar b) { return binary(Opcode::kXor, a, b); }
inline Scalar operator>>(Scalar a, Scalar b) { return binary(Opcode::kShiftRight, a, b); }

/// Converts as LZ_CAST in plugin.h does. A formula cannot fail, so a float beyond the range of an integer saturates.
/// Nothing is converted implicitly: the operands of an operation have to be of one type, and comparisons give an i32 0
/// or 1.
Scalar cast(Scalar x, DType dtype);
/// `then` where the condition, of any type, is not 0.
Scalar where(Scalar condition, Scalar then, Scalar otherwise);

/// -1, 0 or 1; 0 for NaN.
inline Scalar sign(Scalar x) { return where(x > 0, 1, where(x < 0, -1, 0)); }

/// log(1 + x), exact for a small x too. Dividing by what was really added to 1 cancels the rounding of the sum.
inline Scalar log1p(Scalar x) {
  const Scalar added = (1 + x) - 1;
  const Scalar is_lost = equal(added, 0);
  return where(is_lost, x, log(1 + x) * (x / where(is_lost, 1, added)));
}
inline Scalar sigmoid(Scalar x) { return 1 / (1 + exp(-x)); }
/// log(1 + eˣ), which does not overflow.
inline Scalar softplus(Scalar x) { return where(x > 0, x, 0) + log1p(exp(where(x > 0, -x, x))); }

// The rest is internal.

/// The number of samples, in the formula that `beside` belongs to.
Scalar batch_size(Scalar beside);

/// The gradient with respect to the load `x`, given the gradient `upstream` of `y`. The result has a value at every
/// point of the domain, so if `x` is broadcast the caller still has to sum it. Ties in a maximum share the gradient
/// evenly. The branch that a `where` does not choose adds nothing, even if its derivative is infinite or NaN.
Scalar differentiate(Scalar y, Scalar x, Scalar upstream);

}  // namespace lazuli::scalar

namespace lazuli {
using scalar::Scalar;
}  // namespace lazuli
