#include "lazuli/ops/elementwise/unary.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>

#include "lazuli/graph/basic_operations.h"
#include "lazuli/graph/graph_data.h"
#include "lazuli/ops/elementwise/abs_power.h"
#include "lazuli/ops/elementwise/formula_gradient.h"

namespace lazuli {
namespace {

using Function = const UnaryFunction&;

/// A row of the table below: a function's name in graph files, its formula, and the formula of its gradient.
struct UnaryDefinition {
  UnaryKind kind;
  const char* name;
  Scalar (*forward)(Scalar x, Function f);
  /// The gradient of x, from the output y and its gradient g. It uses y rather than x where it can, since the next
  /// layer keeps y for its own gradient anyway.
  Scalar (*backward)(Scalar x, Scalar y, Scalar g, Function f);
  /// The names that UnaryFunction::first and UnaryFunction::second have as attributes, or null if they are unused.
  std::array<const char*, 2> attributes;
};

// GELU is x * Φ(x), where Φ is the cumulative distribution function of the standard normal distribution.
Scalar normal_cdf(Scalar x) { return 0.5 * (1 + erf(x * (1 / std::numbers::sqrt2))); }
Scalar normal_density(Scalar x) { return exp(-0.5 * (x * x)) * (std::numbers::inv_sqrtpi / std::numbers::sqrt2); }

// GELU's approximation replaces Φ(x) with (1 + tanh u) / 2, where u = √(2/π) * (x + 0.044715 x³). That is written here
// as sigmoid(2u). A sigmoid reaches exactly 0 and 1, but some devices' tanh does not, and for a large x the gradient
// would multiply that error by x³.
constexpr double kTanhScale = 2 * std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
constexpr double kTanhCubic = 0.044715;

Scalar tanh_cdf(Scalar x) { return sigmoid(x * (kTanhScale + kTanhScale * kTanhCubic * (x * x))); }

/// The derivative of tanh_cdf.
Scalar tanh_density(Scalar x) {
  return tanh_cdf(x) * (1 - tanh_cdf(x)) * (kTanhScale + 3 * kTanhScale * kTanhCubic * (x * x));
}

Scalar clamped(Scalar x, double low, double high) { return min(max(x, low), high); }

// SiLU and GELU are x times a gate. Beyond this distance from 0 the gate is exactly 0 or 1, in f64 too, so clamping x
// there changes no result. It keeps a gate of 0 from being multiplied by an infinity, which would give NaN.
constexpr double kGateSaturation = 1000;

Scalar gated(Scalar x, Scalar gate) { return max(x, -kGateSaturation) * gate; }
Scalar clamp_to_gate(Scalar x) { return clamped(x, -kGateSaturation, kGateSaturation); }

Scalar silu_derivative(Scalar x) { return sigmoid(x) * (1 + x * (1 - sigmoid(x))); }
Scalar gelu_derivative(Scalar x) { return normal_cdf(x) + x * normal_density(x); }
Scalar gelu_tanh_derivative(Scalar x) { return tanh_cdf(x) + x * tanh_density(x); }

/// The largest multiple of 1 / scale that is at most x. The plain floor(x * scale) / scale would move some multiples
/// down by a whole step, since k / scale * scale can come out just below k.
Scalar multiple_below(Scalar x, double scale) {
  const bool is_power_of_two = std::ldexp(1, std::ilogb(scale)) == scale;
  if (is_power_of_two && scale >= 1 && scale <= 0x1p64)
    return floor(x * scale) * (1 / scale);  // Both products are exact.

  const Scalar nearest = round(x * scale);
  return where(nearest / scale > x, nearest - 1, nearest) / scale;
}

Scalar rounded_to_multiple(Scalar x, double scale, Rounding rounding) {
  switch (rounding) {
    case Rounding::kNearest:
      break;
    case Rounding::kFloor:
      return multiple_below(x, std::abs(scale));
    case Rounding::kTruncate:
      return sign(x) * multiple_below(abs(x), std::abs(scale));
  }
  return round(x * scale) / scale;
}

/// Where x * scale overflows, x is so large that it has no fraction to round, and is kept.
Scalar quantized(Scalar x, double scale, Rounding rounding) {
  return where(abs(x * scale) < INFINITY, rounded_to_multiple(x, scale, rounding), x);
}

/// `value` where low < x < high, and 0 elsewhere. This is how a gradient passes through a clamp.
Scalar if_between(Scalar x, double low, double high, Scalar value) { return where(both(x > low, x < high), value, 0); }

// clang-format off
constexpr std::array<UnaryDefinition, 23> kUnaryDefinitions = {{
    {UnaryKind::kNeg, "neg", [](Scalar x, Function) { return -x; },
     [](Scalar, Scalar, Scalar g, Function) { return -g; }},
    {UnaryKind::kAbs, "abs", [](Scalar x, Function) { return abs(x); },
     [](Scalar x, Scalar, Scalar g, Function) { return g * sign(x); }},
    {UnaryKind::kExp, "exp", [](Scalar x, Function) { return exp(x); },
     [](Scalar, Scalar y, Scalar g, Function) { return g * y; }},
    {UnaryKind::kLog, "log", [](Scalar x, Function) { return log(x); },
     [](Scalar x, Scalar, Scalar g, Function) { return g / x; }},
    {UnaryKind::kSqrt, "sqrt", [](Scalar x, Function) { return sqrt(x); },
     [](Scalar, Scalar y, Scalar g, Function) { return g / (2 * y); }},
    {UnaryKind::kSquare, "square", [](Scalar x, Function) { return x * x; },
     [](Scalar x, Scalar, Scalar g, Function) { return g * (2 * x); }},
    {UnaryKind::kSigmoid, "sigmoid", [](Scalar x, Function) { return sigmoid(x); },
     [](Scalar, Scalar y, Scalar g, Function) { return g * (1 - y) * y; }},
    {UnaryKind::kTanh, "tanh", [](Scalar x, Function) { return tanh(x); },
     [](Scalar, Scalar y, Scalar g, Function) { return g * (1 - y * y); }},
    {UnaryKind::kSilu, "silu", [](Scalar x, Function) { return gated(x, sigmoid(x)); },
     [](Scalar x, Scalar, Scalar g, Function) { return g * silu_derivative(clamp_to_gate(x)); }},
    {UnaryKind::kGelu, "gelu", [](Scalar x, Function) { return gated(x, normal_cdf(x)); },
     [](Scalar x, Scalar, Scalar g, Function) { return g * gelu_derivative(clamp_to_gate(x)); }},
    {UnaryKind::kRelu, "relu", [](Scalar x, Function) { return max(x, 0); },
     [](Scalar, Scalar y, Scalar g, Function) { return where(y <= 0, 0, g); }},
    {UnaryKind::kCrelu, "crelu", [](Scalar x, Function) { return clamped(x, 0, 1); },
     [](Scalar, Scalar y, Scalar g, Function) { return if_between(y, 0, 1, g); }},
    {UnaryKind::kScrelu, "screlu", [](Scalar x, Function) { return clamped(x, 0, 1) * clamped(x, 0, 1); },
     [](Scalar x, Scalar, Scalar g, Function) { return if_between(x, 0, 1, g * (2 * x)); }},
    {UnaryKind::kSqrrelu, "sqrrelu", [](Scalar x, Function) { return max(x, 0) * max(x, 0); },
     [](Scalar x, Scalar, Scalar g, Function) { return where(x <= 0, 0, g * (2 * x)); }},
    {UnaryKind::kClamp, "clamp", [](Scalar x, Function f) { return clamped(x, f.first, f.second); },
     [](Scalar, Scalar y, Scalar g, Function f) { return if_between(y, f.first, f.second, g); }, {"min", "max"}},
    {UnaryKind::kAbsPow, "abs_pow", [](Scalar x, Function f) { return abs_power(x, f.first); },
     [](Scalar x, Scalar, Scalar g, Function f) { return abs_power_backward(x, f.first, g); }, {"power"}},
    {UnaryKind::kFakeQuantize, "fake_quantize", [](Scalar x, Function f) { return quantized(x, f.first, f.rounding); },
     [](Scalar, Scalar, Scalar g, Function) { return g; }, {"scale"}},
    {UnaryKind::kSin, "sin", [](Scalar x, Function) { return sin(x); },
     [](Scalar x, Scalar, Scalar g, Function) { return g * cos(x); }},
    {UnaryKind::kCos, "cos", [](Scalar x, Function) { return cos(x); },
     [](Scalar x, Scalar, Scalar g, Function) { return -g * sin(x); }},
    {UnaryKind::kErf, "erf", [](Scalar x, Function) { return erf(x); },
     [](Scalar x, Scalar, Scalar g, Function) { return differentiate(erf(x), x, g); }},
    {UnaryKind::kGeluTanh, "gelu_tanh", [](Scalar x, Function) { return gated(x, tanh_cdf(x)); },
     [](Scalar x, Scalar, Scalar g, Function) { return g * gelu_tanh_derivative(clamp_to_gate(x)); }},
    {UnaryKind::kLeakyRelu, "leaky_relu", [](Scalar x, Function f) { return where(x > 0, x, x * f.first); },
     [](Scalar x, Scalar, Scalar g, Function f) { return where(x > 0, g, g * f.first); }, {"negative_slope"}},
    {UnaryKind::kSoftplus, "softplus",
     [](Scalar x, Function f) { return where(x * f.first > f.second, x, softplus(x * f.first) / f.first); },
     [](Scalar x, Scalar, Scalar g, Function f) { return where(x * f.first > f.second, g, g * sigmoid(x * f.first)); },
     {"beta", "threshold"}},
}};
// clang-format on

const UnaryDefinition& definition_of(Function function) {
  return *std::ranges::find(kUnaryDefinitions, function.kind, &UnaryDefinition::kind);
}

Attributes attributes_of(Function function) {
  const auto [first, second] = definition_of(function).attributes;
  Attributes attributes;
  if (first != nullptr) attributes.emplace_back(first, function.first);
  if (second != nullptr) attributes.emplace_back(second, function.second);
  if (function.rounding != Rounding::kNearest)
    attributes.emplace_back("rounding", kRoundingNames[static_cast<size_t>(function.rounding)]);
  return attributes;
}

/// The attributes by which CSE compares two of these operations: the function's name, and then its numbers.
Attributes identity_of(Function function) {
  Attributes attributes = attributes_of(function);
  attributes.emplace(attributes.begin(), "", definition_of(function).name);
  return attributes;
}

absl::Status check_function(Function function) {
  const auto [kind, first, second, rounding] = function;
  if (kind == UnaryKind::kClamp && !(first <= second))
    return invalid("min must be at most max, not %g and %g", first, second);
  if ((kind == UnaryKind::kFakeQuantize || kind == UnaryKind::kSoftplus) && !std::isnormal(static_cast<float>(first))) {
    return invalid("%s must be finite and not 0, in f32 too, not %g", definition_of(function).attributes[0], first);
  }
  return kind == UnaryKind::kAbsPow ? check_power(first) : absl::OkStatus();
}

TensorRef add_unary(Function function, const Arg& x) {
  const auto gradient = [function](const Backward& backward) {
    return add_builtin_formula(std::make_shared<UnaryBackward>(function),
                               {backward.input(), backward.output, backward.gradient});
  };
  return add_elementwise(
      {definition_of(function).name, attributes_of(function), std::make_shared<Unary>(function), gradient}, {x});
}

}  // namespace

Unary::Unary(Function function) : FormulaOperation("Unary", identity_of(function), 1), function_(function) {}

absl::StatusOr<TensorType> Unary::result_type(Operands inputs) const {
  LZ_RETURN_IF_ERROR(check_function(function_));
  const UnaryKind kind = function_.kind;
  const bool is_exact =
      kind == UnaryKind::kNeg || kind == UnaryKind::kAbs || kind == UnaryKind::kSquare || kind == UnaryKind::kRelu;
  if (is_exact && inputs.size() == 1 && is_integer(inputs[0].type.dtype)) return inputs[0].type;
  return FormulaOperation::result_type(inputs);
}

Scalar Unary::formula(const Point& point) const { return definition_of(function_).forward(point[0], function_); }

UnaryBackward::UnaryBackward(Function function)
    : FormulaOperation("UnaryBackward", identity_of(function), 3), function_(function) {}

absl::StatusOr<TensorType> UnaryBackward::result_type(Operands inputs) const {
  LZ_RETURN_IF_ERROR(check_function(function_));
  LZ_RETURN_IF_ERROR(expect(inputs, {kAnyFloat, kAnyFloat, kAnyFloat}));
  LZ_RETURN_IF_ERROR(expect_shape("the forward output", inputs[1], inputs[0].shape()));
  LZ_RETURN_IF_ERROR(expect_shape("the gradient", inputs[2], inputs[0].shape()));
  return inputs[0].type;
}

Scalar UnaryBackward::formula(const Point& point) const {
  return definition_of(function_).backward(point[0], point[1], point[2], function_);
}

TensorRef neg(const Arg& x) { return add_unary({UnaryKind::kNeg}, x); }
TensorRef abs(const Arg& x) { return add_unary({UnaryKind::kAbs}, x); }
TensorRef exp(const Arg& x) { return add_unary({UnaryKind::kExp}, x); }
TensorRef log(const Arg& x) { return add_unary({UnaryKind::kLog}, x); }
TensorRef sqrt(const Arg& x) { return add_unary({UnaryKind::kSqrt}, x); }
TensorRef square(const Arg& x) { return add_unary({UnaryKind::kSquare}, x); }
TensorRef sigmoid(const Arg& x) { return add_unary({UnaryKind::kSigmoid}, x); }
TensorRef tanh(const Arg& x) { return add_unary({UnaryKind::kTanh}, x); }
TensorRef silu(const Arg& x) { return add_unary({UnaryKind::kSilu}, x); }
TensorRef gelu(const Arg& x) { return add_unary({UnaryKind::kGelu}, x); }
TensorRef relu(const Arg& x) { return add_unary({UnaryKind::kRelu}, x); }
TensorRef crelu(const Arg& x) { return add_unary({UnaryKind::kCrelu}, x); }
TensorRef screlu(const Arg& x) { return add_unary({UnaryKind::kScrelu}, x); }
TensorRef sqrrelu(const Arg& x) { return add_unary({UnaryKind::kSqrrelu}, x); }
TensorRef clamp(const Arg& x, double min, double max) { return add_unary({UnaryKind::kClamp, min, max}, x); }
TensorRef abs_pow(const Arg& x, double power) { return add_unary({UnaryKind::kAbsPow, power}, x); }
TensorRef fake_quantize(const Arg& x, double scale, Rounding rounding) {
  return add_unary({.kind = UnaryKind::kFakeQuantize, .first = scale, .rounding = rounding}, x);
}
TensorRef sin(const Arg& x) { return add_unary({UnaryKind::kSin}, x); }
TensorRef cos(const Arg& x) { return add_unary({UnaryKind::kCos}, x); }
TensorRef erf(const Arg& x) { return add_unary({UnaryKind::kErf}, x); }
TensorRef gelu_tanh(const Arg& x) { return add_unary({UnaryKind::kGeluTanh}, x); }
TensorRef leaky_relu(const Arg& x, double negative_slope) {
  return add_unary({UnaryKind::kLeakyRelu, negative_slope}, x);
}
TensorRef softplus(const Arg& x, double beta, double threshold) {
  return add_unary({UnaryKind::kSoftplus, beta, threshold}, x);
}
TensorRef stop_gradient(const Arg& x) { return add_node({"stop_gradient", {}, std::make_shared<StopGradient>()}, {x}); }

}  // namespace lazuli
