// Elementwise arithmetic and mathematical functions. Those that the graph lacks are built from the ones that it has, in
// forms that stay accurate near 0 and do not overflow early.
#include <cmath>
#include <numbers>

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

/// log(1 + x). Rounding the sum s = 1 + x loses e = x - (s - 1), and log(s + e) is about log(s) + e / s. The correction
/// has no gradient, and is left out where it is not finite.
TensorRef log_of_one_plus(const TensorRef& x) {
  const TensorRef sum = 1 + x;
  const TensorRef correction = (x - (sum - 1)) / sum;
  return log(sum) + stop_gradient(where(abs(correction) < 1, correction, 0));
}

/// (eˣ + e⁻ˣ) / 2. Each term is computed as (h / 2) * h with h = e^(±x / 2), so it overflows no sooner than the result.
TensorRef hyperbolic_cosine(const TensorRef& x) {
  const TensorRef half_power = exp(0.5 * x);
  return 0.5 * half_power * half_power + 0.5 * exp(-0.5 * x) * exp(-0.5 * x);
}

/// Above this, asinh and acosh both equal log(2 x) to full precision, and the x² in their formulas would soon overflow.
constexpr double kLargeArgument = 1e9;

/// For x >= 0, asinh(x) = log(1 + x + x² / (1 + sqrt(1 + x²))), and the function is odd.
Outputs translate_asinh(In in) {
  const TensorRef is_negative = in.tensor(0) < 0;
  const TensorRef x = where(is_negative, -in.tensor(0), in.tensor(0));

  // Each formula gets an argument within its own range, so that the one which is not selected stays finite.
  const TensorRef small = minimum(x, kLargeArgument);
  const TensorRef of_small = log_of_one_plus(small + square(small) / (1 + sqrt(1 + square(small))));
  const TensorRef of_large = log(maximum(x, 1)) + std::numbers::ln2;

  const TensorRef y = where(x > kLargeArgument, of_large, of_small);
  return where(is_negative, -y, y);
}

/// With t = x - 1, acosh(x) = log(1 + t + sqrt(t) * sqrt(t + 2)).
Outputs translate_acosh(In in) {
  const TensorRef x = in.tensor(0);
  const TensorRef t = minimum(x, kLargeArgument) - 1;
  const TensorRef of_small = log_of_one_plus(t + sqrt(t) * sqrt(t + 2));
  const TensorRef of_large = log(x) + std::numbers::ln2;
  return where(x > kLargeArgument, of_large, of_small);
}

Outputs translate_atanh(In in) {
  const TensorRef x = in.tensor(0);
  return 0.5 * (log_of_one_plus(x) - log_of_one_plus(-x));
}

constexpr auto kArithmetic = std::to_array<Operator>({
    {"Abs", translate_unary<Opcode::kAbs>, "", Merged::kRowWise},
    {"Acosh", translate_acosh, "", Merged::kRowWise},
    {"Add", translate_binary<Opcode::kAdd>, kOldBroadcast, Merged::kRowWise},
    {"Asinh", translate_asinh, "", Merged::kRowWise},
    {"Atanh", translate_atanh, "", Merged::kRowWise},
    {"Ceil", [](In in) -> Outputs { return rounded_up(in[0]); }, "", Merged::kRowWise},
    {"Clip", translate_clip, "max min", Merged::kRowWise},
    {"Cos", translate_unary<Opcode::kCos>, "", Merged::kRowWise},
    {"Cosh", [](In in) -> Outputs { return hyperbolic_cosine(in.tensor(0)); }, "", Merged::kRowWise},
    {"Div", [](In in) -> Outputs { return in[0] / divisor_of(in); }, kOldBroadcast, Merged::kRowWise},
    {"Erf", translate_unary<Opcode::kErf>, "", Merged::kRowWise},
    {"Exp", translate_unary<Opcode::kExp>, "", Merged::kRowWise},
    {"Expm1", [](In in) -> Outputs { return exp_minus_one(in.tensor(0)); }, "", Merged::kRowWise},
    {"Floor", translate_unary<Opcode::kFloor>, "", Merged::kRowWise},
    {"Log", translate_unary<Opcode::kLog>, "", Merged::kRowWise},
    {"Log1p", [](In in) -> Outputs { return log_of_one_plus(in.tensor(0)); }, "", Merged::kRowWise},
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
    {"Sinh", [](In in) -> Outputs { return tanh(in.tensor(0)) * hyperbolic_cosine(in.tensor(0)); }, "",
     Merged::kRowWise},
    {"Sqrt", translate_sqrt, "", Merged::kRowWise},
    {"Sub", translate_binary<Opcode::kSub>, kOldBroadcast, Merged::kRowWise},
    {"Sum", translate_variadic<Opcode::kAdd>, "", Merged::kRowWise},
    {"Tan", [](In in) -> Outputs { return sin(in.tensor(0)) / cos(in.tensor(0)); }, "", Merged::kRowWise},
});

}  // namespace

std::span<const Operator> arithmetic_operators() { return kArithmetic; }

Value second_operand(In in) {
  if (in.find<int64_t>("axis") == nullptr) return in[1];
  Shape shape = in[1].shape();
  while (shape.rank() < in[0].rank() - in.axis(0)) shape = with_axis(shape, shape.rank(), 1);
  return reshaped(in[1], shape);
}

TensorRef exp_minus_one(const TensorRef& x) {
  // eˣ - 1 = tanh(x / 2) * (eˣ + 1), which does not cancel near 0. Its gradient would cancel far below 0, so the plain
  // form is used there.
  const TensorRef small = clamp(x, -1, 1);
  return where(abs(x) < 1, tanh(0.5 * small) * (exp(small) + 1), exp(x) - 1);
}

TensorRef norm_from_squares(const TensorRef& total) {
  // The inner `where` keeps 0 away from sqrt, whose infinite derivative would make the gradient NaN.
  const TensorRef is_zero = equal(total, 0);
  return where(is_zero, 0, sqrt(where(is_zero, 1, total)));
}

}  // namespace lazuli::onnx_import
