// Each operation is written twice: as `fold_element`, which computes one element of a known result, and as `build`,
// which adds nodes to the graph. fold_or_build chooses between them, and the two must agree.
#include "lazuli/io/onnx/values/elementwise.h"

#include <algorithm>
#include <cmath>

#include <vector>
#include "lazuli/device/kernel/arithmetic.h"
#include "lazuli/device/tensor/element.h"
#include "lazuli/io/onnx/values/free_sizes.h"
#include "lazuli/ops/ops.h"

namespace lazuli::onnx_import {
namespace {

Value fold_or_build(Type type, std::initializer_list<Value> operands,
                    absl::FunctionRef<std::optional<Number>(const Sizes& index)> fold_element,
                    absl::FunctionRef<TensorRef(const std::vector<TensorRef>& operands)> build) {
  Shape shape;
  for (const Value& operand : operands) shape = common_shape(shape, operand.shape());
  if (shape.count() == 0 || std::ranges::all_of(operands, &Value::is_known)) {
    if (const std::optional<Value> known = Value::fold(operands.begin()->graph(), type, shape, fold_element))
      return *known;
  }

  std::vector<TensorRef> tensors;
  for (const Value& operand : operands) tensors.push_back(broadcastable(operand, shape));
  return {type, build(tensors)};
}

std::optional<Number> fold_numbers(Opcode opcode, Type type, const Number& a, const Number& b = {}) {
  if (!is_float_type(type)) return fold_integers(opcode, type, a, b);
  if (!a.is_plain() || !b.is_plain()) return fold_symbolic(opcode, a, b);
  return compute_in_f64(opcode, static_cast<double>(a.plain()), static_cast<double>(b.plain()), 0);
}

/// To the nearest whole number, with ties to even. It passes no gradient.
TensorRef rounded(const TensorRef& x) { return stop_gradient(fake_quantize(x, 1)); }

TensorRef floored(const TensorRef& x) {
  const TensorRef nearest = rounded(x);
  return where(nearest > x, nearest - 1, nearest);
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
  if (opcode == Opcode::kRemainder) return fmod(a, b);
  if (opcode == Opcode::kMin) return minimum(a, b);
  if (opcode == Opcode::kMax) return maximum(a, b);
  if (opcode == Opcode::kPow) return pow(a, b);
  if (opcode == Opcode::kLess) return less(a, b);
  if (opcode == Opcode::kLessEqual) return less_equal(a, b);
  if (opcode == Opcode::kEqual) return equal(a, b);
  throw Refusal(absl::InternalError("the importer has no such binary operation"));
}

/// If `type` is a float of 16 bits, rounds x to its precision, without changing x's own type. Otherwise returns x.
Value rounded_to_precision_of(Type type, const Value& x) {
  if (!is_16_bit_float(type)) return x;
  const DType narrow = stored_dtype_of(type);
  const auto fold_element = [&](const Sizes& index) {
    return x.at(index).is_plain() ? std::optional<Number>(converted(x.at(index).plain(), narrow)) : std::nullopt;
  };
  return fold_or_build(x.type(), {x}, fold_element, [&](const auto& in) { return cast(in[0], narrow); });
}

bool has_all_values_of(Type large, Type small) {
  return traits_of(large).lowest <= traits_of(small).lowest && traits_of(large).highest >= traits_of(small).highest;
}

}  // namespace

Value unary(Opcode opcode, const Value& x) {
  if (!x.is_float() && (opcode == Opcode::kFloor || opcode == Opcode::kRound)) return x;
  if (!x.is_float() && opcode != Opcode::kNeg && opcode != Opcode::kAbs)
    return cast_to(unary(opcode, cast_to(x, Type::kDouble)), x.type());

  const auto fold_element = [&](const Sizes& index) { return fold_numbers(opcode, x.type(), x.at(index)); };
  const auto build = [&](const auto& in) {
    const TensorRef result = build_unary(opcode, in[0]);
    return x.is_float() ? result : wrapped(result, x.type());
  };
  return fold_or_build(x.type(), {x}, fold_element, build);
}

Value rounded_up(const Value& x) { return unary(Opcode::kNeg, unary(Opcode::kFloor, unary(Opcode::kNeg, x))); }

Value binary(Opcode opcode, const Value& a, const Value& b) {
  if (dtype_of(a.type()) != dtype_of(b.type()))
    refuse("its operands mix %s and %s", name_of(dtype_of(a.type())), name_of(dtype_of(b.type())));

  const bool may_overflow = !a.is_float() && !compares(opcode) && opcode != Opcode::kMin && opcode != Opcode::kMax;
  const auto fold_element = [&](const Sizes& index) {
    return fold_numbers(opcode, a.type(), a.at(index), b.at(index));
  };
  const auto build = [&](const auto& in) {
    const TensorRef result = build_binary(opcode, in[0], in[1]);
    return may_overflow ? wrapped(result, a.type()) : result;
  };
  return fold_or_build(compares(opcode) ? Type::kBool : a.type(), {a, b}, fold_element, build);
}

Value binary(Opcode opcode, const Value& a, const Number& b) {
  return binary(opcode, a, scalar_value(a.graph(), a.type(), b));
}

Value clamped(const Value& x, const Number& low, const Number& high) {
  return binary(Opcode::kMin, binary(Opcode::kMax, x, low), high);
}

Value selected(const Value& condition, const Value& then, const Value& otherwise) {
  const auto fold_element = [&](const Sizes& index) {
    const Number test = condition.at(index);
    return test.is_plain() ? std::optional((test.plain() != 0 ? then : otherwise).at(index)) : std::nullopt;
  };
  const auto build = [](const auto& in) { return where(in[0], in[1], in[2]); };
  return fold_or_build(then.type(), {condition, then, otherwise}, fold_element, build);
}

Value logical_not(const Value& condition) { return binary(Opcode::kEqual, condition, 0); }

Value cast_to(const Value& x, Type type, Undefined undefined) {
  if (x.type() == type) return x;
  if (type == Type::kBool) return logical_not(logical_not(x));

  if (is_float_type(type) || (!x.is_float() && has_all_values_of(type, x.type()))) {
    if (dtype_of(x.type()) == dtype_of(type)) return x.retyped(type);
    return fold_or_build(
        type, {x}, [&](const Sizes& index) { return x.at(index); }, [](const auto& in) { return in[0]; });
  }

  const auto convert = [&](const auto& from) {
    return x.is_float() ? truncated(from, type, undefined) : wrapped(from, type);
  };
  return fold_or_build(
      type, {x}, [&](const Sizes& index) { return convert(x.at(index)); },
      [&](const auto& in) { return convert(in[0]); });
}

Value cast_with_rounding(const Value& x, Type type, Undefined undefined) {
  // A float of 16 bits has been computed in f32 so far, so it is rounded as it leaves its type.
  const Value source = rounded_to_precision_of(x.type(), x);
  if (x.type() == type || !is_16_bit_float(type)) return cast_to(source, type, undefined);

  // A double is rounded straight to 16 bits. Going through f32 would round twice, which can give another number.
  const Value floats = source.is_float() ? source : cast_to(source, Type::kFloat);
  return cast_to(rounded_to_precision_of(type, floats), type);
}

Value floored_remainder(const Value& a, const Value& b) {
  const auto fold_element = [&](const Sizes& index) -> std::optional<Number> {
    const Number dividend = a.at(index);
    const Number divisor = b.at(index);
    if (!dividend.is_plain() || !divisor.is_plain()) {
      if (a.is_float() || !divisor.is_nonnegative() || divisor == 0) return std::nullopt;
      return Number::of_size(dividend.whole() % divisor.whole());
    }

    const std::optional<Number> rest = fold_numbers(Opcode::kRemainder, a.type(), dividend, divisor);
    const bool has_wrong_sign = rest && (divisor.plain() < 0 ? rest->plain() > 0 : rest->plain() < 0);
    return has_wrong_sign ? fold_numbers(Opcode::kAdd, a.type(), *rest, divisor) : rest;
  };
  return fold_or_build(a.type(), {a, b}, fold_element, [](const auto& in) { return remainder(in[0], in[1]); });
}

}  // namespace lazuli::onnx_import
