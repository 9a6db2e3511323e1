// Elementwise arithmetic and mathematical functions.
#include <cmath>

#include "lazuli/io/onnx/operators/decomposed.h"
#include "lazuli/io/onnx/operators/operators.h"

namespace lazuli::onnx_import {
namespace {

template <Opcode kOpcode>
Outputs translate_unary(In in) {
  return unary(kOpcode, in[0]);
}

template <Opcode kOpcode>
Outputs translate_binary(In in) {
  return binary(kOpcode, in[0], second_operand(in));
}

/// Combines any number of inputs from left to right.
template <Opcode kOpcode>
Outputs translate_variadic(In in) {
  const std::vector<Value> all = in.all_inputs();
  Value result = all[0];
  for (const Value& next : std::span(all).subspan(1)) result = binary(kOpcode, result, next);
  return result;
}

Outputs translate_mean(In in) {
  const Value total = translate_variadic<Opcode::kAdd>(in).values[0];
  return binary(Opcode::kDiv, total, in.inputs.size());
}

/// The second input. Where an integer result is masked anyway, a 1 takes the place of a 0, which would fail the run.
Value divisor_of(In in) {
  Value divisor = second_operand(in);
  if (divisor.is_float() || divisor.is_symbolic() || in.undefined == Undefined::kFailsRun) return divisor;
  return selected(logical_not(divisor), scalar_value(in.graph, divisor.type(), 1), divisor);
}

Outputs translate_sqrt(In in) {
  const Value& x = in[0];
  const bool is_norm = x.is_float() && !x.is_known() && is_sum_of_powers(x.tensor());
  return is_norm ? norm_from_squares(x.tensor()) : unary(Opcode::kSqrt, x);
}

/// x^exponent for the constant exponents that have a better form than pow. Nothing for any other.
std::optional<TensorRef> special_power(const TensorRef& x, Exact exponent) {
  if (exponent == 2) return square(x);
  if (exponent == 3) return square(x) * x;

  const bool is_norm = exponent > 0 && exponent < 1 && is_sum_of_powers(x);
  if (!is_norm) return std::nullopt;
  // The gradient of a norm is 0 at 0, as in norm_from_squares.
  const TensorRef is_zero = equal(x, 0);
  return where(is_zero, 0, pow(where(is_zero, 1, x), exponent));
}

/// By square-and-multiply, so it is exact, and wraps around. A negative exponent gives the truncated reciprocal.
Value integer_power(const Value& x, const Value& given_exponent) {
  const Value exponent = cast_to(given_exponent, Type::kInt64);
  const Value one = scalar_value(x.graph(), x.type(), 1);
  Value power = expanded(one, x.shape());
  Value square = x;
  Value bits = exponent;
  for (int left = traits_of(dtype_of(given_exponent.type())).digits; left > 0 && bits.uniform() != 0; --left) {
    power = power * selected(cast_to(binary(Opcode::kRemainder, bits, 2), Type::kBool), square, one);
    square = square * square;
    bits = bits / 2;
  }

  const Value reciprocal =
      selected(binary(Opcode::kEqual, unary(Opcode::kAbs, x), 1), power, scalar_value(x.graph(), x.type(), 0));
  return selected(binary(Opcode::kLess, exponent, 0), reciprocal, power);
}

/// The base and the exponent may have different types. The result has that of the base.
Outputs translate_pow(In in) {
  const Value& x = in[0];
  const Value exponent = second_operand(in);
  if (!x.is_float() && !exponent.is_float()) return integer_power(x, exponent);

  const std::optional<Exact> constant = exponent.uniform();
  const bool keeps_shape = exponent.shape().count() == 1 && exponent.rank() <= x.rank();
  if (x.is_float() && !x.is_known() && constant && keeps_shape) {
    if (const std::optional<TensorRef> result = special_power(x.tensor(), *constant)) return *result;
  }

  // Compute in f64 unless the exponent is exact in f32, where a large integer would lose its parity and a double its
  // digits.
  const bool fits_f32 =
      dtype_of(exponent.type()) == DType::kF32 || (constant && *constant == static_cast<float>(*constant));
  const Type type = x.is_float() && fits_f32 ? x.type() : Type::kDouble;
  return cast_to(binary(Opcode::kPow, cast_to(x, type), cast_to(exponent, type)), x.type(), in.undefined);
}

Outputs translate_mod(In in) {
  return in.flag("fmod") ? binary(Opcode::kRemainder, in[0], divisor_of(in)) : floored_remainder(in[0], divisor_of(in));
}

Outputs translate_sign(In in) {
  const Value& x = in[0];
  // An element that is neither positive nor negative is 0 or NaN, and is its own sign.
  const Value zero_or_nan = x.is_float() && !x.is_known() ? Value(stop_gradient(x.tensor())) : x;
  const Value unless_positive = selected(binary(Opcode::kLess, x, 0), in.scalar(-1), zero_or_nan);
  return selected(binary(Opcode::kLess, in.scalar(0), x), in.scalar(1), unless_positive);
}

Outputs translate_clip(In in) {
  const std::optional<Value> low = in.attribute_or_input("min", 1);
  const std::optional<Value> high = in.attribute_or_input("max", 2);

  // The graph's clamp takes floats, and constant bounds that are in order.
  const std::optional<Exact> constant_low = low ? low->uniform() : -INFINITY;
  const std::optional<Exact> constant_high = high ? high->uniform() : INFINITY;
  if (in[0].is_float() && !in[0].is_known() && constant_low && constant_high && *constant_low <= *constant_high)
    return clamp(in.tensor(0), static_cast<double>(*constant_low), static_cast<double>(*constant_high));

  const Value raised = low ? binary(Opcode::kMax, in[0], *low) : in[0];
  return high ? binary(Opcode::kMin, raised, *high) : raised;
}

template <TensorRef (*kBuild)(const Arg&, const Arg&)>
Outputs translate_bitwise(In in) {
  const Shape shape = common_shape(in[0].shape(), in[1].shape());
  const TensorRef first = broadcastable(in[0], shape);
  return in[0].rearranged_as(kBuild(first, broadcastable(in[1], shape)));
}

/// In two's complement that is -1 - x, and for an unsigned type its highest value minus x.
Outputs translate_bitwise_not(In in) {
  if (in[0].is_float() || in[0].type() == Type::kUint64) refuse("it takes integers that an int64 holds");
  const TypeTraits& traits = traits_of(in[0].type());
  return in.scalar(traits.lowest < 0 ? -1 : traits.highest) - in[0];
}

constexpr auto kArithmetic = std::to_array<Operator>({
    {"Abs", translate_unary<Opcode::kAbs>, "", Merged::kRowWise},
    {"Acos", unary_builder<acos>, "", Merged::kRowWise},
    {"Acosh", unary_builder<acosh>, "", Merged::kRowWise},
    {"Add", translate_binary<Opcode::kAdd>, kOldBroadcast, Merged::kRowWise},
    {"Asin", unary_builder<asin>, "", Merged::kRowWise},
    {"Asinh", unary_builder<asinh>, "", Merged::kRowWise},
    {"Atan", unary_builder<atan>, "", Merged::kRowWise},
    {"Atanh", unary_builder<atanh>, "", Merged::kRowWise},
    {"BitwiseAnd", translate_bitwise<bitwise_and>},
    {"BitwiseNot", translate_bitwise_not},
    {"BitwiseOr", translate_bitwise<bitwise_or>},
    {"BitwiseXor", translate_bitwise<bitwise_xor>},
    {"Ceil", [](In in) -> Outputs { return rounded_up(in[0]); }, "", Merged::kRowWise},
    {"Clip", translate_clip, "max min", Merged::kRowWise},
    {"Cos", translate_unary<Opcode::kCos>, "", Merged::kRowWise},
    {"Cosh", unary_builder<cosh>, "", Merged::kRowWise},
    {"Div", [](In in) -> Outputs { return in[0] / divisor_of(in); }, kOldBroadcast, Merged::kRowWise},
    {"Erf", translate_unary<Opcode::kErf>, "", Merged::kRowWise},
    {"Exp", translate_unary<Opcode::kExp>, "", Merged::kRowWise},
    {"Expm1", unary_builder<expm1>, "", Merged::kRowWise},
    {"Floor", translate_unary<Opcode::kFloor>, "", Merged::kRowWise},
    {"Log", translate_unary<Opcode::kLog>, "", Merged::kRowWise},
    {"Log1p", unary_builder<log1p>, "", Merged::kRowWise},
    {"Max", translate_variadic<Opcode::kMax>, "", Merged::kRowWise},
    {"Mean", translate_mean, "", Merged::kRowWise},
    {"Min", translate_variadic<Opcode::kMin>, "", Merged::kRowWise},
    {"Mod", translate_mod, "fmod", Merged::kRowWise},
    {"Mul", translate_binary<Opcode::kMul>, kOldBroadcast, Merged::kRowWise},
    {"Neg", translate_unary<Opcode::kNeg>, "", Merged::kRowWise},
    {"Pow", translate_pow, kOldBroadcast, Merged::kRowWise},
    {"Reciprocal", [](In in) -> Outputs { return binary(Opcode::kDiv, in.scalar(1), in[0]); }, "", Merged::kRowWise},
    {"Round", translate_unary<Opcode::kRound>, "", Merged::kRowWise},
    {"Sign", translate_sign, "", Merged::kRowWise},
    {"Sin", translate_unary<Opcode::kSin>, "", Merged::kRowWise},
    {"Sinh", unary_builder<sinh>, "", Merged::kRowWise},
    {"Sqrt", translate_sqrt, "", Merged::kRowWise},
    {"Sub", translate_binary<Opcode::kSub>, kOldBroadcast, Merged::kRowWise},
    {"Sum", translate_variadic<Opcode::kAdd>, "", Merged::kRowWise},
    {"Tan", unary_builder<tan>, "", Merged::kRowWise},
});

}  // namespace

std::span<const Operator> arithmetic_operators() { return kArithmetic; }

Value second_operand(In in) {
  if (in.find<int64_t>("axis") == nullptr) return in[1];
  Shape shape = in[1].shape();
  while (shape.rank() < in[0].rank() - in.axis(0)) shape = with_axis(shape, shape.rank(), 1);
  return reshaped(in[1], shape);
}

TensorRef norm_from_squares(const TensorRef& total) {
  // The inner `where` keeps 0 away from sqrt, whose infinite derivative would make the gradient NaN.
  const TensorRef is_zero = equal(total, 0);
  return where(is_zero, 0, sqrt(where(is_zero, 1, total)));
}

}  // namespace lazuli::onnx_import
