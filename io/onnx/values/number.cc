#include "lazuli/io/onnx/values/number.h"

#include <algorithm>
#include <cmath>

#include "lazuli/base/text.h"
#include "lazuli/io/onnx/values/refusal.h"

namespace lazuli::onnx_import {
namespace {

/// No size comes near this. Exporters write such numbers for "to the end".
constexpr Exact kBeyondAllSizes = 0x1p42;
constexpr int64_t kMaxDenominator = int64_t{1} << 20;

/// The denominator is positive.
struct Ratio {
  Dim top;
  int64_t bottom = 1;
};

/// A plain number is a ratio if it has few binary places, as 0.5 and 1.25 have.
std::optional<Ratio> ratio_of(const Number& x) {
  if (!x.is_plain()) return Ratio{x.numerator(), x.denominator()};
  for (int64_t bottom = 1; bottom <= 1024; bottom *= 2) {
    const Exact top = x.plain() * static_cast<Exact>(bottom);
    if (top == std::trunc(top) && std::abs(top) < kBeyondAllSizes) return Ratio{static_cast<int64_t>(top), bottom};
  }
  return std::nullopt;
}

std::optional<Number> number_of(Dim top, int64_t bottom, bool is_nonnegative) {
  const bool has_overflowed = top.is_fixed() && std::abs(static_cast<Exact>(top.size())) >= kBeyondAllSizes;
  if (has_overflowed || bottom > kMaxDenominator) return std::nullopt;
  if (top % bottom == 0) return Number::ratio(top / bottom, 1, is_nonnegative);
  return Number::ratio(top, static_cast<int32_t>(bottom), is_nonnegative);
}

/// The least and the most that a - b can be, times some positive factor.
std::pair<double, double> bounds_of_difference(const Number& a, const Number& b) {
  if (a.is_plain()) {
    const auto [least, most] = bounds_of_difference(b, a);
    return {-most, -least};
  }
  if (!b.is_plain()) {
    const Dim difference = a.numerator() * b.denominator() - b.numerator() * a.denominator();
    return {difference.lower_bound(), difference.upper_bound()};
  }

  const Exact least = std::max<Exact>(a.numerator().lower_bound(), a.is_nonnegative() ? 0 : -kBeyondAllSizes);
  const Exact most = std::min<Exact>(a.numerator().upper_bound(), kBeyondAllSizes);
  return {least - b.plain() * a.denominator(), most - b.plain() * a.denominator()};
}

/// Folds a comparison, a minimum or a maximum, if it comes out the same way at all sizes.
std::optional<Number> fold_by_order(Opcode opcode, const Number& a, const Number& b) {
  const auto [least, most] = bounds_of_difference(a, b);
  const auto decided = [](bool is_true, bool is_false) {
    return is_true || is_false ? std::optional<Number>(is_true ? 1 : 0) : std::nullopt;
  };
  if (opcode == Opcode::kLess) return decided(most < 0, least >= 0);
  if (opcode == Opcode::kLessEqual) return decided(most <= 0, least > 0);
  if (opcode == Opcode::kEqual) return decided(least == 0 && most == 0, least > 0 || most < 0);
  if (most <= 0 || least >= 0) return (most <= 0) == (opcode == Opcode::kMin) ? a : b;
  return std::nullopt;
}

std::optional<Number> fold_ratios(Opcode opcode, const Number& a, const Number& b) {
  const std::optional<Ratio> x = ratio_of(a);
  const std::optional<Ratio> y = ratio_of(b);
  if (!x || !y) return std::nullopt;

  // These are the two over their common denominator.
  const Dim left = x->top * y->bottom;
  const Dim right = y->top * x->bottom;
  const int64_t common = x->bottom * y->bottom;
  const bool both_nonnegative = a.is_nonnegative() && b.is_nonnegative();

  if (opcode == Opcode::kAdd) return number_of(left + right, common, both_nonnegative);
  if (opcode == Opcode::kSub) return number_of(left - right, common, a.is_nonnegative() && right.upper_bound() <= 0);
  if (opcode == Opcode::kMul) return number_of(x->top * y->top, common, both_nonnegative);
  if (opcode == Opcode::kMin) return number_of(min(left, right), common, both_nonnegative);
  if (opcode == Opcode::kMax) return number_of(max(left, right), common, a.is_nonnegative() || b.is_nonnegative());
  if (opcode == Opcode::kNeg) return number_of(0 - x->top, x->bottom, false);
  if (opcode == Opcode::kAbs) return a.is_nonnegative() ? a : number_of(max(x->top, 0 - x->top), x->bottom, true);
  if (opcode == Opcode::kFloor) return number_of(x->top / x->bottom, 1, a.is_nonnegative());
  if (opcode != Opcode::kDiv || right == 0) return std::nullopt;

  if (right.is_fixed()) return number_of(right.size() < 0 ? 0 - left : left, std::abs(right.size()), both_nonnegative);
  return left % right == 0 ? number_of(left / right, 1, both_nonnegative) : std::nullopt;
}

}  // namespace

Number Number::ratio(Dim numerator, int32_t denominator, bool is_size) {
  if (numerator.is_fixed()) return static_cast<Exact>(numerator.size()) / denominator;
  Number number;
  number.numerator_ = numerator;
  number.denominator_ = denominator;
  number.is_size_ = is_size || numerator.lower_bound() >= 0;
  return number;
}

Exact Number::plain() const {
  if (!is_plain()) refuse("a value depends on the size %s", printable(numerator_.to_string()));
  return value_;
}

int64_t Number::integer() const {
  if (plain() != std::trunc(value_)) refuse("%g is not an integer", value_);
  return static_cast<int64_t>(std::clamp<Exact>(value_, -0x1p61, 0x1p61));
}

Dim Number::whole() const {
  if (is_plain()) return std::max(integer(), static_cast<int64_t>(-kBeyondAllSizes));
  if (denominator_ != 1) refuse("(%s) / %d need not be an integer", printable(numerator_.to_string()), denominator_);
  return numerator_;
}

std::optional<Number> fold_symbolic(Opcode opcode, const Number& a, const Number& b) {
  if (compares(opcode)) return fold_by_order(opcode, a, b);
  const bool chooses = opcode == Opcode::kMin || opcode == Opcode::kMax;
  const std::optional<Number> chosen = chooses ? fold_by_order(opcode, a, b) : std::nullopt;
  return chosen ? chosen : fold_ratios(opcode, a, b);
}

std::optional<Number> truncated_symbolic(const Number& x) {
  const Dim top = x.numerator();
  if (x.denominator() == 1 || x.is_nonnegative()) return number_of(top / x.denominator(), 1, x.is_nonnegative());

  // The second term is 0 unless x reaches -1. It does not in the size of a convolution's result, (height - 1) / 2.
  const Dim below_zero = max(0 - top, 0) / x.denominator();
  return number_of(max(top, 0) / x.denominator() - (below_zero.upper_bound() == 0 ? 0 : below_zero), 1, false);
}

}  // namespace lazuli::onnx_import
