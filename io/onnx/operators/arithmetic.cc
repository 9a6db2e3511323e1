#include <cmath>
#include <numbers>

#include "lazuli/io/onnx/operators/decomposed.h"
#include "lazuli/io/onnx/operators/operators.h"

namespace lazuli::onnx_import {
namespace {

template <Opcode kOpcode>
Outputs of_one(In in) {
  return unary(kOpcode, in[0]);
}

template <Opcode kOpcode>
Outputs of_two(In in) {
  return binary(kOpcode, in[0], second_operand(in));
}

template <Opcode kOpcode>
Outputs of_all(In in) {
  const std::vector<Value> all = in.all_inputs();
  Value result = all[0];
  for (const Value& next : std::span(all).subspan(1)) result = binary(kOpcode, result, next);
  return result;
}

Value ceiling(const Value& x) { return unary(Opcode::kNeg, unary(Opcode::kFloor, unary(Opcode::kNeg, x))); }

Outputs square_root(In in) {
  const Value& x = in[0];
  const bool is_norm = x.is_float() && !x.is_known() && is_sum_of_powers(x.tensor());
  return is_norm ? norm_from_squares(x.tensor()) : unary(Opcode::kSqrt, x);
}

Outputs power(In in) {
  const Value& x = in[0];
  const Value exponent = second_operand(in);
  if (x.is_float() && !x.is_known() && exponent.shape().elements() == 1 && !exponent.shape().batched() &&
      exponent.rank() <= x.rank()) {
    if (exponent.uniform() == 2) return square(x.tensor());
    if (exponent.uniform() == 3) return square(x.tensor()) * x.tensor();
    if (exponent.uniform() > 0 && exponent.uniform() < 1 && is_sum_of_powers(x.tensor())) {
      // The gradient of a norm is 0 at 0.
      const TensorRef is_zero = equal(x.tensor(), 0);
      return where(is_zero, 0, pow(where(is_zero, 1, x.tensor()), *exponent.uniform()));
    }
  }
  if (!x.is_float() && !exponent.is_float()) return binary(Opcode::kPow, x, exponent);
  // In f32, a large integer would lose its parity, and a double its digits.
  const std::optional<double> only = exponent.uniform();
  const bool fits = dtype_of(exponent.type()) == DType::kF32 || (only && *only == static_cast<float>(*only));
  const Type type = x.is_float() && fits ? x.type() : Type::kDouble;
  return cast_to(binary(Opcode::kPow, cast_to(x, type), cast_to(exponent, type)), x.type());
}

Outputs remainder(In in) { return remainder_of(in[0], in[1], /*follows_divisor=*/!in.flag("fmod")); }

Outputs sign(In in) {
  const Value& x = in[0];
  const Value rest = x.is_float() && !x.is_known() ? Value(stop_gradient(x.tensor())) : x;  // 0 or NaN.
  return selected(binary(Opcode::kLess, in.scalar(0), x), in.scalar(1),
                  selected(binary(Opcode::kLess, x, 0), in.scalar(-1), rest));
}

Outputs clip(In in) {
  const std::optional<Value> low = in.attribute_or_input("min", 1);
  const std::optional<Value> high = in.attribute_or_input("max", 2);
  const std::optional<double> least = low ? low->uniform() : -INFINITY;
  const std::optional<double> most = high ? high->uniform() : INFINITY;
  if (in[0].is_float() && !in[0].is_known() && least && most && *least <= *most)
    return clamp(in.tensor(0), *least, *most);
  const Value raised = low ? binary(Opcode::kMax, in[0], *low) : in[0];
  return high ? binary(Opcode::kMin, raised, *high) : raised;
}

/// The logarithm of the rounded sum, corrected by what the rounding has lost. The gradient is the logarithm's alone.
TensorRef log_of_one_plus(const TensorRef& x) {
  const TensorRef sum = 1 + x;
  const TensorRef correction = (x - (sum - 1)) / sum;
  return log(sum) + stop_gradient(where(abs(correction) < 1, correction, 0));
}

/// With halves of the exponent, so that it overflows no sooner than the result.
TensorRef hyperbolic_cosine(const TensorRef& x) {
  const TensorRef up = exp(0.5 * x);
  return 0.5 * up * up + 0.5 * exp(-0.5 * x) * exp(-0.5 * x);
}

/// Beyond this, x² is as good as x² ± 1, and would soon overflow.
constexpr double kLarge = 1e9;

Outputs area_sine(In in) {
  const TensorRef is_negative = in.tensor(0) < 0;
  const TensorRef x = where(is_negative, -in.tensor(0), in.tensor(0));
  const TensorRef small = minimum(x, kLarge);
  const TensorRef y = where(x > kLarge, log(maximum(x, 1)) + std::numbers::ln2,
                            log_of_one_plus(small + square(small) / (1 + sqrt(1 + square(small)))));
  return where(is_negative, -y, y);
}

Outputs area_cosine(In in) {
  const TensorRef x = in.tensor(0);
  const TensorRef above = minimum(x, kLarge) - 1;
  return where(x > kLarge, log(x) + std::numbers::ln2, log_of_one_plus(above + sqrt(above) * sqrt(above + 2)));
}

constexpr auto kArithmetic = std::to_array<Operator>({
    {"Abs", of_one<Opcode::kAbs>, "", Merged::kRowWise},
    {"Acosh", area_cosine, "", Merged::kRowWise},
    {"Add", of_two<Opcode::kAdd>, kOldBroadcast, Merged::kRowWise},
    {"Asinh", area_sine, "", Merged::kRowWise},
    {"Atanh", [](In in) -> Outputs { return 0.5 * (log_of_one_plus(in.tensor(0)) - log_of_one_plus(-in.tensor(0))); },
     "", Merged::kRowWise},
    {"Ceil", [](In in) -> Outputs { return ceiling(in[0]); }, "", Merged::kRowWise},
    {"Clip", clip, "max min", Merged::kRowWise},
    {"Cos", of_one<Opcode::kCos>, "", Merged::kRowWise},
    {"Cosh", [](In in) -> Outputs { return hyperbolic_cosine(in.tensor(0)); }, "", Merged::kRowWise},
    {"Div", of_two<Opcode::kDiv>, kOldBroadcast, Merged::kRowWise},
    {"Erf", of_one<Opcode::kErf>, "", Merged::kRowWise},
    {"Exp", of_one<Opcode::kExp>, "", Merged::kRowWise},
    {"Expm1", [](In in) -> Outputs { return exp_minus_one(in.tensor(0)); }, "", Merged::kRowWise},
    {"Floor", of_one<Opcode::kFloor>, "", Merged::kRowWise},
    {"Log", of_one<Opcode::kLog>, "", Merged::kRowWise},
    {"Log1p", [](In in) -> Outputs { return log_of_one_plus(in.tensor(0)); }, "", Merged::kRowWise},
    {"Max", of_all<Opcode::kMax>, "", Merged::kRowWise},
    {"Mean",
     [](In in) -> Outputs { return binary(Opcode::kDiv, of_all<Opcode::kAdd>(in).values[0], in.inputs.size()); }, "",
     Merged::kRowWise},
    {"Min", of_all<Opcode::kMin>, "", Merged::kRowWise},
    {"Mod", remainder, "fmod", Merged::kRowWise},
    {"Mul", of_two<Opcode::kMul>, kOldBroadcast, Merged::kRowWise},
    {"Neg", of_one<Opcode::kNeg>, "", Merged::kRowWise},
    {"Pow", power, kOldBroadcast, Merged::kRowWise},
    {"Reciprocal", [](In in) -> Outputs { return binary(Opcode::kDiv, in.scalar(1), in[0]); }, "", Merged::kRowWise},
    {"Round", of_one<Opcode::kRound>, "", Merged::kRowWise},
    {"Sign", sign, "", Merged::kRowWise},
    {"Sin", of_one<Opcode::kSin>, "", Merged::kRowWise},
    {"Sinh", [](In in) -> Outputs { return tanh(in.tensor(0)) * hyperbolic_cosine(in.tensor(0)); }, "",
     Merged::kRowWise},
    {"Sqrt", square_root, "", Merged::kRowWise},
    {"Sub", of_two<Opcode::kSub>, kOldBroadcast, Merged::kRowWise},
    {"Sum", of_all<Opcode::kAdd>, "", Merged::kRowWise},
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
  // Far below 0, the gradient of the form with tanh would cancel.
  const TensorRef small = clamp(x, -1, 1);
  return where(abs(x) < 1, tanh(0.5 * small) * (exp(small) + 1), exp(x) - 1);
}

TensorRef norm_from_squares(const TensorRef& total) {
  const TensorRef is_zero = equal(total, 0);
  return where(is_zero, 0, sqrt(where(is_zero, 1, total)));
}

}  // namespace lazuli::onnx_import
