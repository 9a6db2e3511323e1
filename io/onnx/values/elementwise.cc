#include "lazuli/io/onnx/values/elementwise.h"

#include <algorithm>
#include <cmath>

#include "lazuli/io/onnx/values/integers.h"
#include "lazuli/io/onnx/values/remainder.h"
#include "lazuli/ops/ops.h"

namespace lazuli::onnx_import {
namespace {

Value mapped(Type type, std::initializer_list<Value> operands, absl::FunctionRef<Number(const Sizes& place)> element,
             absl::FunctionRef<Value()> build) {
  Shape shape;
  for (const Value& operand : operands) shape = require(broadcast(shape, operand.shape()));
  const bool is_known =
      can_be_known(shape) && (shape.elements() == 0 || std::ranges::all_of(operands, &Value::is_known));
  return is_known ? Value::tabulate(operands.begin()->graph(), type, shape, element) : build().retyped(type);
}

TensorRef apply(Opcode opcode, const TensorRef& x) {
  // clang-format off
  switch (opcode) {
    case Opcode::kNeg: return neg(x);
    case Opcode::kAbs: return abs(x);
    case Opcode::kFloor: return floored(x);
    case Opcode::kRound: return rounded(x);
    case Opcode::kSqrt: return sqrt(x);
    case Opcode::kExp: return exp(x);
    case Opcode::kLog: return log(x);
    case Opcode::kSin: return sin(x);
    case Opcode::kCos: return cos(x);
    case Opcode::kTanh: return tanh(x);
    default: return erf(x);
  }
  // clang-format on
}

TensorRef apply(Opcode opcode, const TensorRef& a, const TensorRef& b) {
  // clang-format off
  switch (opcode) {
    case Opcode::kAdd: return add(a, b);
    case Opcode::kSub: return sub(a, b);
    case Opcode::kMul: return mul(a, b);
    case Opcode::kDiv: return div(a, b);
    case Opcode::kMin: return minimum(a, b);
    case Opcode::kMax: return maximum(a, b);
    case Opcode::kPow: return pow(a, b);
    case Opcode::kLess: return less(a, b);
    case Opcode::kLessEqual: return less_equal(a, b);
    default: return equal(a, b);
  }
  // clang-format on
}

Number fold_comparison(Opcode opcode, bool of_floats, Number a, Number b) {
  if (of_floats) return fold(opcode, a, b);
  const bool is_lost = std::isnan(a.value) || std::isnan(b.value) || is_order_ambiguous(a.value, b.value);
  return is_lost ? Number{NAN} : fold(opcode, a, b);
}

/// The comparison of a lost integer is lost too.
Value comparison(Opcode opcode, const Value& a, const Value& b) {
  if (!a.is_wide() && !b.is_wide()) return apply(opcode, a.tensor(), b.tensor());
  const TensorRef x = a.wide_tensor();
  const TensorRef y = b.wide_tensor();
  const TensorRef both = maximum(x, y);
  const TensorRef result = where(equal(both, both), cast(apply(opcode, x, y), DType::kF64), NAN);
  return {Type::kBool, a.is_wide() && b.is_wide() ? where(is_order_ambiguous(x, y), NAN, result) : result};
}

Value integer_extreme(Opcode opcode, const Value& a, const Value& b) {
  if (a.is_wide() || b.is_wide()) return {a.type(), apply(opcode, a.wide_tensor(), b.wide_tensor())};
  const TensorRef x = a.tensor();
  const TensorRef y = b.tensor();
  return where(opcode == Opcode::kMin ? x < y : x > y, x, y);
}

Value choice(const Value& condition, const Value& then, const Value& otherwise) {
  if (then.is_float() || (!condition.is_wide() && !then.is_wide() && !otherwise.is_wide()))
    return where(condition.tensor(), then.tensor(), otherwise.tensor());
  const TensorRef test = condition.storage_tensor();
  const TensorRef taken = where(test, then.wide_tensor(), otherwise.wide_tensor());
  return {then.type(), condition.is_wide() ? where(equal(test, test), taken, NAN) : taken};
}

/// x as it is, unless `type` is a float of 16 bits.
Value rounded_for(Type type, const Value& x) {
  if (type != Type::kFloat16 && type != Type::kBfloat16) return x;
  const ShortFloat format = type == Type::kFloat16 ? ShortFloat::kF16 : ShortFloat::kBf16;
  const auto element = [&](const Sizes& place) {
    const Number number = x.at(place);
    return number.is_plain() ? Number{rounded_to(number.value, format)} : kUnknownNumber;
  };
  return mapped(x.type(), {x}, element, [&] { return round_to(x.tensor(), format); });
}

}  // namespace

Value unary(Opcode opcode, const Value& x) {
  const auto element = [&](const Sizes& place) {
    return x.is_float() ? fold(opcode, x.at(place)) : fold_integers(opcode, x.type(), x.at(place));
  };
  return mapped(x.type(), {x}, element, [&]() -> Value {
    if (x.is_float()) return apply(opcode, x.tensor());
    return integers_from(truncated(apply(opcode, exact_operand(x))), x.type());
  });
}

Value binary(Opcode opcode, const Value& a, const Value& b) {
  if (dtype_of(a.type()) != dtype_of(b.type()))
    refuse("its operands mix %s and %s", name_of(dtype_of(a.type())), name_of(dtype_of(b.type())));
  const auto element = [&](const Sizes& place) {
    if (compares(opcode)) return fold_comparison(opcode, a.is_float(), a.at(place), b.at(place));
    if (a.is_float()) return fold(opcode, a.at(place), b.at(place));
    return fold_integers(opcode, a.type(), a.at(place), b.at(place));
  };
  return mapped(compares(opcode) ? Type::kBool : a.type(), {a, b}, element, [&]() -> Value {
    if (compares(opcode)) return comparison(opcode, a, b);
    if (a.is_float()) return apply(opcode, a.tensor(), b.tensor());
    const bool is_extreme = opcode == Opcode::kMin || opcode == Opcode::kMax;
    return is_extreme ? integer_extreme(opcode, a, b) : integer_arithmetic(opcode, a, b);
  });
}

Value binary(Opcode opcode, const Value& a, double b) {
  return binary(opcode, a, scalar_value(a.graph(), a.type(), b));
}

Value selected(const Value& condition, const Value& then, const Value& otherwise) {
  const auto element = [&](const Sizes& place) {
    const Number test = condition.at(place);
    if (!test.is_plain()) return kUnknownNumber;
    if (!std::isnan(test.value) || condition.is_float()) return (test.value != 0 ? then : otherwise).at(place);
    if (then.is_float()) refuse("its condition comes from an integer that has overflowed, or is undefined");
    return Number{NAN};
  };
  return mapped(then.type(), {condition, then, otherwise}, element, [&] { return choice(condition, then, otherwise); });
}

Value logical_not(const Value& condition) { return binary(Opcode::kEqual, condition, 0); }

Value cast_to(const Value& x, Type type) {
  if (x.type() == type) return x;
  if (type == Type::kBool) return logical_not(logical_not(x));
  if (!is_float_type(type)) {
    return mapped(
        type, {x}, [&](const Sizes& place) { return as_integer(x.at(place), type, x.is_float()); },
        [&] { return cast_to_integers(x, type); });
  }
  if (dtype_of(x.type()) == dtype_of(type)) return x.retyped(type);
  const auto element = [&](const Sizes& place) {
    const Number number = x.at(place);
    if (!x.is_float() && std::isnan(number.value)) refuse("a constant integer has overflowed, or is undefined");
    return number;
  };
  return mapped(type, {x}, element,
                [&] { return cast(x.is_wide() ? x.checked_wide_tensor() : x.tensor(), dtype_of(type)); });
}

Value cast_with_rounding(const Value& x, Type type) {
  // What was computed in f32 in place of 16 bits is rounded as it leaves them.
  const Value given = rounded_for(x.type(), x);
  if (x.type() == type || (type != Type::kFloat16 && type != Type::kBfloat16)) return cast_to(given, type);
  // A double is rounded before it becomes an f32, since rounding twice can give another number.
  return cast_to(rounded_for(type, given.is_float() ? given : cast_to(given, Type::kFloat)), type);
}

Value remainder_of(const Value& a, const Value& b, bool follows_divisor) {
  const auto element = [&](const Sizes& place) {
    const Number x = a.at(place);
    const Number y = b.at(place);
    if (!x.is_plain() || !y.is_plain()) return kUnknownNumber;
    if (!a.is_float() && y.value == 0) return Number{kUndefinedInteger};
    const double rest = std::fmod(x.value, y.value);
    const bool changes_sign = follows_divisor && rest != 0 && (rest < 0) != (y.value < 0);
    const bool needs_inexact = std::abs(x.value) >= 0x1p53 || (changes_sign && std::abs(y.value) >= 0x1p53);
    if (!a.is_float() && needs_inexact) return Number{NAN};
    const Number result = {changes_sign ? rest + y.value : rest};
    return a.is_float() ? result : as_integer(result, a.type(), /*is_from_float=*/false);
  };
  return mapped(a.type(), {a, b}, element, [&]() -> Value {
    const TensorRef rest = exact_remainder(a, b, follows_divisor);
    return a.is_float() ? cast(rest, dtype_of(a.type()))
                        : undefined_if_divisor_is_zero(integers_from(rest, a.type()), b);
  });
}

}  // namespace lazuli::onnx_import
