#include "lazuli/io/onnx/values/elementwise.h"

#include <algorithm>
#include <cmath>

#include "lazuli/ops/ops.h"

namespace lazuli::onnx_import {
namespace {

Value mapped(Type type, std::initializer_list<Value> operands, absl::FunctionRef<Number(const Sizes& place)> element,
             absl::FunctionRef<TensorRef()> build) {
  Shape shape;
  for (const Value& operand : operands) shape = require(broadcast(shape, operand.shape()));
  const bool is_known =
      can_be_known(shape) && (shape.elements() == 0 || std::ranges::all_of(operands, &Value::is_known));
  return is_known ? Value::tabulate(operands.begin()->graph(), type, shape, element) : Value(type, build());
}

TensorRef apply(Opcode opcode, const TensorRef& x) {
  if (opcode == Opcode::kNeg) return neg(x);
  if (opcode == Opcode::kAbs) return abs(x);
  if (opcode == Opcode::kSqrt) return sqrt(x);
  const TensorRef nearest = stop_gradient(fake_quantize(x, 1));
  return opcode == Opcode::kRound ? nearest : where(nearest > x, nearest - 1, nearest);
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

/// Our arithmetic is on floats, and f64 holds every i32.
TensorRef as_floats(const Value& x) { return (x.is_float() ? x : cast_to(x, Type::kDouble)).tensor(); }
TensorRef in_type(const TensorRef& x, Type type) { return x.dtype() == dtype_of(type) ? x : cast(x, dtype_of(type)); }

Number in_type(Number x, Type type) {
  if (type > Type::kDouble) x.value = std::isnan(x.value) ? 0 : std::trunc(x.value);
  return x;
}

void check_arithmetic(const Value& x) {
  if (x.type() == Type::kWrapping) refuse("arithmetic on short or unsigned integers is not supported");
}

}  // namespace

Value computed(Opcode opcode, const Value& x) {
  check_arithmetic(x);
  return mapped(
      x.type(), {x}, [&](const Sizes& place) { return in_type(fold(opcode, x.at(place)), x.type()); },
      [&] { return in_type(apply(opcode, as_floats(x)), x.type()); });
}

Value computed(Opcode opcode, const Value& a, const Value& b) {
  if (dtype_of(a.type()) != dtype_of(b.type()))
    refuse("its operands mix %s and %s", name_of(dtype_of(a.type())), name_of(dtype_of(b.type())));
  if (opcode < Opcode::kMin || opcode == Opcode::kPow) check_arithmetic(a);
  const Type type = compares(opcode) ? Type::kBool : a.type();
  return mapped(
      type, {a, b}, [&](const Sizes& place) { return in_type(fold(opcode, a.at(place), b.at(place)), type); },
      [&] {
        return compares(opcode) ? apply(opcode, a.tensor(), b.tensor())
                                : in_type(apply(opcode, as_floats(a), as_floats(b)), type);
      });
}

Value computed(Opcode opcode, const Value& a, double b) {
  return computed(opcode, a, scalar_value(a.graph(), a.type(), b));
}

Value chosen(const Value& condition, const Value& then, const Value& otherwise) {
  const auto element = [&](const Sizes& place) {
    const Number choice = condition.at(place);
    return choice.is_plain() ? (choice.value != 0 ? then : otherwise).at(place) : kUnknownNumber;
  };
  return mapped(then.type(), {condition, then, otherwise}, element,
                [&] { return where(condition.tensor(), then.tensor(), otherwise.tensor()); });
}

Value negated(const Value& condition) { return computed(Opcode::kEqual, condition, 0); }

Value cast_to(const Value& x, Type type) {
  if (x.type() == type) return x;
  if (type == Type::kBool) return negated(negated(x));
  if (type == Type::kWrapping && x.type() != Type::kBool)
    refuse("only bools can be cast to short or unsigned integers");
  const auto element = [&](const Sizes& place) {
    const Number number = x.at(place);
    return number.is_plain() || number.value == std::trunc(number.value) ? in_type(number, type) : kUnknownNumber;
  };
  return mapped(type, {x}, element, [&] { return in_type(x.tensor(), type); });
}

}  // namespace lazuli::onnx_import
