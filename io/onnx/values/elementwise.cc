// Each operation is written twice: as `fold_element`, which computes one element of a known result, and as `build`,
// which adds nodes to the graph. fold_or_build chooses between them, and the two must agree.
#include "lazuli/io/onnx/values/elementwise.h"

#include <algorithm>
#include <cmath>

#include "lazuli/io/onnx/values/integers.h"
#include "lazuli/io/onnx/values/remainder.h"
#include "lazuli/ops/ops.h"

namespace lazuli::onnx_import {
namespace {

Value fold_or_build(Type type, std::initializer_list<Value> operands,
                    absl::FunctionRef<Number(const Sizes& index)> fold_element, absl::FunctionRef<Value()> build) {
  Shape shape;
  for (const Value& operand : operands) shape = require(broadcast(shape, operand.shape()));

  const bool folds = can_be_known(shape) && (shape.elements() == 0 || std::ranges::all_of(operands, &Value::is_known));
  if (folds) return Value::tabulate(operands.begin()->graph(), type, shape, fold_element);
  return build().retyped(type);
}

TensorRef build_unary(Opcode opcode, const TensorRef& x) {
  if (opcode == Opcode::kNeg) return neg(x);
  if (opcode == Opcode::kAbs) return abs(x);
  if (opcode == Opcode::kFloor) return floored(x);
  if (opcode == Opcode::kRound) return rounded(x);
  if (opcode == Opcode::kSqrt) return sqrt(x);
  if (opcode == Opcode::kExp) return exp(x);
  if (opcode == Opcode::kLog) return log(x);
  if (opcode == Opcode::kSin) return sin(x);
  if (opcode == Opcode::kCos) return cos(x);
  if (opcode == Opcode::kTanh) return tanh(x);
  if (opcode == Opcode::kErf) return erf(x);
  throw Refusal(absl::InternalError("the importer has no such unary operation"));
}

TensorRef build_binary(Opcode opcode, const TensorRef& a, const TensorRef& b) {
  if (opcode == Opcode::kAdd) return add(a, b);
  if (opcode == Opcode::kSub) return sub(a, b);
  if (opcode == Opcode::kMul) return mul(a, b);
  if (opcode == Opcode::kDiv) return div(a, b);
  if (opcode == Opcode::kMin) return minimum(a, b);
  if (opcode == Opcode::kMax) return maximum(a, b);
  if (opcode == Opcode::kPow) return pow(a, b);
  if (opcode == Opcode::kLess) return less(a, b);
  if (opcode == Opcode::kLessEqual) return less_equal(a, b);
  if (opcode == Opcode::kEqual) return equal(a, b);
  throw Refusal(absl::InternalError("the importer has no such binary operation"));
}

/// A comparison of integers is poison if either operand is, or if f64 cannot tell their order.
Number fold_integer_comparison(Opcode opcode, Number a, Number b) {
  const bool is_poison = std::isnan(a.value) || std::isnan(b.value) || is_order_ambiguous(a.value, b.value);
  return is_poison ? Number{NAN} : fold(opcode, a, b);
}

/// Wide integers follow the same rule in the graph. To be able to hold poison, the result is then wide too.
Value build_comparison(Opcode opcode, const Value& a, const Value& b) {
  if (!a.is_wide() && !b.is_wide()) return build_binary(opcode, a.tensor(), b.tensor());

  const TensorRef x = a.wide_tensor();
  const TensorRef y = b.wide_tensor();
  const TensorRef larger = maximum(x, y);  // NaN if either one is.
  const TensorRef outcome = cast(build_binary(opcode, x, y), DType::kF64);
  const TensorRef result = where(equal(larger, larger), outcome, NAN);

  if (!a.is_wide() || !b.is_wide()) return {Type::kBool, result};
  return {Type::kBool, where(is_order_ambiguous(x, y), NAN, result)};
}

/// The graph's minimum and maximum take only floats, so integers in i32 use a comparison.
Value build_integer_min_or_max(Opcode opcode, const Value& a, const Value& b) {
  if (a.is_wide() || b.is_wide()) return {a.type(), build_binary(opcode, a.wide_tensor(), b.wide_tensor())};

  const TensorRef x = a.tensor();
  const TensorRef y = b.tensor();
  return where(opcode == Opcode::kMin ? x < y : x > y, x, y);
}

Value build_selection(const Value& condition, const Value& then, const Value& otherwise) {
  const bool any_is_wide = condition.is_wide() || then.is_wide() || otherwise.is_wide();
  if (then.is_float() || !any_is_wide) return where(condition.tensor(), then.tensor(), otherwise.tensor());

  // Poison on the side that is not selected is dropped. A condition that is poison makes the result poison.
  const TensorRef test = condition.storage_tensor();
  const TensorRef result = where(test, then.wide_tensor(), otherwise.wide_tensor());
  return {then.type(), condition.is_wide() ? where(equal(test, test), result, NAN) : result};
}

/// If `type` is a float of 16 bits, rounds x to its precision, without changing x's own type. Otherwise returns x.
Value rounded_to_precision_of(Type type, const Value& x) {
  if (!is_16_bit_float(type)) return x;

  const ShortFloat format = type == Type::kFloat16 ? ShortFloat::kF16 : ShortFloat::kBf16;
  const auto fold_element = [&](const Sizes& index) {
    const Number number = x.at(index);
    return number.is_plain() ? Number{rounded_to(number.value, format)} : kUnknownNumber;
  };
  const auto build = [&] { return round_to(x.tensor(), format); };
  return fold_or_build(x.type(), {x}, fold_element, build);
}

Value cast_to_float_type(const Value& x, Type type) {
  if (dtype_of(x.type()) == dtype_of(type)) return x.retyped(type);

  // Poison must not turn into an ordinary NaN, so this is where it becomes an error.
  const auto fold_element = [&](const Sizes& index) {
    const Number number = x.at(index);
    if (!x.is_float() && std::isnan(number.value)) refuse("a constant integer has overflowed, or is undefined");
    return number;
  };
  const auto build = [&] { return cast(x.is_wide() ? x.checked_wide_tensor() : x.tensor(), dtype_of(type)); };
  return fold_or_build(type, {x}, fold_element, build);
}

Number fold_remainder(Type type, Number a, Number b, bool follows_divisor) {
  if (!a.is_plain() || !b.is_plain()) return kUnknownNumber;

  const double truncated_rest = std::fmod(a.value, b.value);
  const bool adds_divisor = follows_divisor && truncated_rest != 0 && (truncated_rest < 0) != (b.value < 0);
  const Number rest = {adds_divisor ? truncated_rest + b.value : truncated_rest};
  if (is_float_type(type)) return rest;

  if (b.value == 0) return {kUndefinedInteger};
  const bool uses_inexact_operand = is_inexact(a.value) || (adds_divisor && is_inexact(b.value));
  return uses_inexact_operand ? Number{NAN} : as_integer(rest, type, /*is_from_float=*/false);
}

}  // namespace

Value unary(Opcode opcode, const Value& x) {
  const auto fold_element = [&](const Sizes& index) {
    return x.is_float() ? fold(opcode, x.at(index)) : fold_integers(opcode, x.type(), x.at(index));
  };
  const auto build = [&]() -> Value {
    if (x.is_float()) return build_unary(opcode, x.tensor());
    return integers_from(truncated(build_unary(opcode, exact_operand(x))), x.type());
  };
  return fold_or_build(x.type(), {x}, fold_element, build);
}

Value binary(Opcode opcode, const Value& a, const Value& b) {
  if (dtype_of(a.type()) != dtype_of(b.type()))
    refuse("its operands mix %s and %s", name_of(dtype_of(a.type())), name_of(dtype_of(b.type())));

  const auto fold_element = [&](const Sizes& index) {
    if (a.is_float()) return fold(opcode, a.at(index), b.at(index));
    if (compares(opcode)) return fold_integer_comparison(opcode, a.at(index), b.at(index));
    return fold_integers(opcode, a.type(), a.at(index), b.at(index));
  };
  const auto build = [&]() -> Value {
    if (compares(opcode)) return build_comparison(opcode, a, b);
    if (a.is_float()) return build_binary(opcode, a.tensor(), b.tensor());
    if (opcode == Opcode::kMin || opcode == Opcode::kMax) return build_integer_min_or_max(opcode, a, b);
    return integer_arithmetic(opcode, a, b);
  };
  return fold_or_build(compares(opcode) ? Type::kBool : a.type(), {a, b}, fold_element, build);
}

Value binary(Opcode opcode, const Value& a, double b) {
  return binary(opcode, a, scalar_value(a.graph(), a.type(), b));
}

Value selected(const Value& condition, const Value& then, const Value& otherwise) {
  const auto fold_element = [&](const Sizes& index) {
    const Number test = condition.at(index);
    if (!test.is_plain()) return kUnknownNumber;

    const bool is_poison = !condition.is_float() && std::isnan(test.value);
    if (!is_poison) return (test.value != 0 ? then : otherwise).at(index);
    if (then.is_float()) refuse("its condition comes from an integer that has overflowed, or is undefined");
    return Number{NAN};
  };
  const auto build = [&] { return build_selection(condition, then, otherwise); };
  return fold_or_build(then.type(), {condition, then, otherwise}, fold_element, build);
}

Value logical_not(const Value& condition) { return binary(Opcode::kEqual, condition, 0); }

Value cast_to(const Value& x, Type type) {
  if (x.type() == type) return x;
  if (type == Type::kBool) return logical_not(logical_not(x));
  if (is_float_type(type)) return cast_to_float_type(x, type);

  const auto fold_element = [&](const Sizes& index) { return as_integer(x.at(index), type, x.is_float()); };
  const auto build = [&] { return cast_to_integers(x, type); };
  return fold_or_build(type, {x}, fold_element, build);
}

Value cast_with_rounding(const Value& x, Type type) {
  // A float of 16 bits has been computed in f32 so far, so it is rounded as it leaves its type.
  const Value source = rounded_to_precision_of(x.type(), x);
  if (x.type() == type || !is_16_bit_float(type)) return cast_to(source, type);

  // A double is rounded straight to 16 bits. Going through f32 would round twice, which can give another number.
  const Value floats = source.is_float() ? source : cast_to(source, Type::kFloat);
  return cast_to(rounded_to_precision_of(type, floats), type);
}

Value remainder_of(const Value& a, const Value& b, bool follows_divisor) {
  const auto fold_element = [&](const Sizes& index) {
    return fold_remainder(a.type(), a.at(index), b.at(index), follows_divisor);
  };
  const auto build = [&]() -> Value {
    const TensorRef rest = exact_remainder(a, b, follows_divisor);
    if (a.is_float()) return cast(rest, dtype_of(a.type()));
    return undefined_if_divisor_is_zero(integers_from(rest, a.type()), b);
  };
  return fold_or_build(a.type(), {a, b}, fold_element, build);
}

}  // namespace lazuli::onnx_import
