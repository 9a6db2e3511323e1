// Activation functions, and Dropout.
#include "lazuli/io/onnx/operators/decomposed.h"
#include "lazuli/io/onnx/operators/operators.h"

namespace lazuli::onnx_import {
namespace {

/// x where x > 0, and scale * (e^(x / width) - 1) elsewhere. This is ELU, CELU and SELU.
TensorRef exponential_linear(const TensorRef& x, double scale, double width = 1) {
  // A large positive x must not reach the exponential, whose overflow would make the gradient NaN.
  const TensorRef non_positive = where(x > 0, 0, x);
  const TensorRef below_zero = scale * expm1(non_positive / width);
  return where(x > 0, x, below_zero);
}

TensorRef hard_sigmoid(const TensorRef& x, double slope, double offset) { return crelu(x * slope + offset); }

Outputs translate_celu(In in) {
  const double alpha = in.number("alpha", 1);
  return exponential_linear(in.tensor(0), alpha, alpha);
}

Outputs translate_selu(In in) {
  // Before opset 6, the defaults had fewer digits.
  const bool is_old = in.opset < 6;
  const double alpha = in.number("alpha", is_old ? 1.6732 : 1.6732632423543772);
  const double gamma = in.number("gamma", is_old ? 1.0507 : 1.0507009873554805);
  return exponential_linear(in.tensor(0), alpha) * gamma;
}

Outputs translate_gelu(In in) {
  return in.text("approximate", "none") == "none" ? gelu(in.tensor(0)) : gelu_tanh(in.tensor(0));
}

Outputs translate_tanh(In in) {
  if (in[0].is_known()) return unary(Opcode::kTanh, in[0]);
  return tanh(clamp_gelu_argument(in.tensor(0)));
}

Outputs translate_relu(In in) {
  if (in[0].is_float() && !in[0].is_known()) return relu(in.tensor(0));
  return binary(Opcode::kMax, in[0], 0);
}

Outputs translate_prelu(In in) {
  // Before opset 7, a vector of slopes has one for each channel, instead of broadcasting along the last axis.
  const bool is_per_channel = in.opset < 7 && in[1].rank() == 1 && in[0].rank() > 1;
  const Value slope = is_per_channel ? along_axis(in[1], 1, in[0].rank()) : in[1];
  return where(in.tensor(0) > 0, in.tensor(0), in.tensor(0) * slope.tensor());
}

Outputs translate_shrink(In in) {
  const TensorRef x = in.tensor(0);
  const double limit = in.number("lambd", 0.5);
  const double bias = in.number("bias", 0);
  return where(x < -limit, x + bias, where(x > limit, x - bias, 0));
}

/// Only inference mode is supported. Dropout is then the identity, and its optional mask is all ones.
Outputs translate_dropout(In in) {
  const std::optional<Value> ratio = in.attribute_or_input("ratio", 1);
  const bool is_training = in.opset < 7 ? !in.flag("is_test") : in.has(2) && in[2].uniform() != 0;
  const bool drops_nothing = ratio && ratio->uniform() == 0;
  if (is_training && !drops_nothing) refuse("training mode is not supported; export in evaluation mode");
  if (!in.wants(1)) return in[0];

  const Type mask_type = in.opset < 10 ? in[0].type() : Type::kBool;
  const Value mask = expanded(scalar_value(in.graph, mask_type, 1), in[0].shape());
  return std::vector{in[0], mask};
}

constexpr auto kActivations = std::to_array<Operator>({
    {"Celu", translate_celu, "alpha", Merged::kRowWise},
    {"Dropout", translate_dropout, "is_test ratio seed", Merged::kRowWise},
    {"Elu", [](In in) -> Outputs { return exponential_linear(in.tensor(0), in.number("alpha", 1)); }, "alpha",
     Merged::kRowWise},
    {"Gelu", translate_gelu, "approximate=none|tanh", Merged::kRowWise},
    {"HardSigmoid",
     [](In in) -> Outputs { return hard_sigmoid(in.tensor(0), in.number("alpha", 0.2), in.number("beta", 0.5)); },
     "alpha beta", Merged::kRowWise},
    {"HardSwish", [](In in) -> Outputs { return in.tensor(0) * hard_sigmoid(in.tensor(0), 1.0 / 6, 0.5); }, "",
     Merged::kRowWise},
    {"LeakyRelu", [](In in) -> Outputs { return leaky_relu(in.tensor(0), in.number("alpha", 0.01)); }, "alpha",
     Merged::kRowWise},
    {"Mish", [](In in) -> Outputs { return in.tensor(0) * tanh(softplus(in.tensor(0))); }, "", Merged::kRowWise},
    {"PRelu", translate_prelu, ""},
    {"Relu", translate_relu, "", Merged::kRowWise},
    {"Selu", translate_selu, "alpha gamma", Merged::kRowWise},
    {"Shrink", translate_shrink, "bias lambd", Merged::kRowWise},
    {"Sigmoid", unary_builder<sigmoid>, "", Merged::kRowWise},
    {"Softplus", [](In in) -> Outputs { return softplus(in.tensor(0), 1, /*threshold=*/40); }, "", Merged::kRowWise},
    {"Softsign", [](In in) -> Outputs { return in.tensor(0) / (1 + abs(in.tensor(0))); }, "", Merged::kRowWise},
    {"Swish", [](In in) -> Outputs { return in.tensor(0) * sigmoid(in.tensor(0) * in.number("alpha", 1)); }, "alpha",
     Merged::kRowWise},
    {"Tanh", translate_tanh, "", Merged::kRowWise},
    {"ThresholdedRelu", [](In in) -> Outputs { return where(in.tensor(0) > in.number("alpha", 1), in.tensor(0), 0); },
     "alpha", Merged::kRowWise},
});

}  // namespace

std::span<const Operator> activation_operators() { return kActivations; }

}  // namespace lazuli::onnx_import
