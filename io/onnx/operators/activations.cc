#include "lazuli/io/onnx/operators/decomposed.h"
#include "lazuli/io/onnx/operators/operators.h"

namespace lazuli::onnx_import {
namespace {

/// x above 0, else scale * (e^(x / width) - 1). The side that is not taken cannot overflow into the gradient.
TensorRef exponential_unit(const TensorRef& x, double scale, double width = 1) {
  return where(x > 0, x, scale * exp_minus_one(where(x > 0, 0, x) / width));
}

TensorRef hard_sigmoid(const TensorRef& x, double slope, double middle) { return crelu(x * slope + middle); }

Outputs hyperbolic_tangent(In in) {
  return in[0].is_known() ? unary(Opcode::kTanh, in[0]) : tanh(clamp_gelu_argument(in.tensor(0)));
}

Outputs rectifier(In in) {
  return in[0].is_float() && !in[0].is_known() ? relu(in.tensor(0)) : binary(Opcode::kMax, in[0], 0);
}

Outputs scaled_exponential_unit(In in) {
  const bool is_old = in.opset < 6;
  return exponential_unit(in.tensor(0), in.number("alpha", is_old ? 1.6732 : 1.6732632423543772)) *
         in.number("gamma", is_old ? 1.0507 : 1.0507009873554805);
}

Outputs parametric_rectifier(In in) {
  const bool is_per_channel = in.opset < 7 && in[1].rank() == 1 && in[0].rank() > 1;
  const Value slope = is_per_channel ? along_axis(in[1], 1, in[0].rank()) : in[1];
  return where(in.tensor(0) > 0, in.tensor(0), in.tensor(0) * slope.tensor());
}

Outputs shrink(In in) {
  const TensorRef x = in.tensor(0);
  const double limit = in.number("lambd", 0.5);
  const double bias = in.number("bias", 0);
  return where(x < -limit, x + bias, where(x > limit, x - bias, 0));
}

/// Only the identity, which it is outside training.
Outputs dropout_at_rest(In in) {
  const std::optional<Value> ratio = in.attribute_or_input("ratio", 1);
  const bool trains = in.opset < 7 ? !in.flag("is_test") : in.has(2) && in[2].uniform() != 0;
  if (trains && (!ratio || ratio->uniform() != 0)) refuse("training mode is not supported; export in evaluation mode");
  if (!in.wants(1)) return in[0];
  return std::vector{in[0],
                     expanded(scalar_value(in.graph, in.opset < 10 ? in[0].type() : Type::kBool, 1), in[0].shape())};
}

constexpr auto kActivations = std::to_array<Operator>({
    {"Celu",
     [](In in) -> Outputs { return exponential_unit(in.tensor(0), in.number("alpha", 1), in.number("alpha", 1)); },
     "alpha", Merged::kRowWise},
    {"Dropout", dropout_at_rest, "is_test ratio seed", Merged::kRowWise},
    {"Elu", [](In in) -> Outputs { return exponential_unit(in.tensor(0), in.number("alpha", 1)); }, "alpha",
     Merged::kRowWise},
    {"Gelu",
     [](In in) -> Outputs { return (in.text("approximate", "none") == "none" ? gelu : gelu_tanh)(in.tensor(0)); },
     "approximate=none|tanh", Merged::kRowWise},
    {"HardSigmoid",
     [](In in) -> Outputs { return hard_sigmoid(in.tensor(0), in.number("alpha", 0.2), in.number("beta", 0.5)); },
     "alpha beta", Merged::kRowWise},
    {"HardSwish", [](In in) -> Outputs { return in.tensor(0) * hard_sigmoid(in.tensor(0), 1.0 / 6, 0.5); }, "",
     Merged::kRowWise},
    {"LeakyRelu", [](In in) -> Outputs { return leaky_relu(in.tensor(0), in.number("alpha", 0.01)); }, "alpha",
     Merged::kRowWise},
    {"Mish", [](In in) -> Outputs { return in.tensor(0) * tanh(softplus(in.tensor(0))); }, "", Merged::kRowWise},
    {"PRelu", parametric_rectifier, ""},
    {"Relu", rectifier, "", Merged::kRowWise},
    {"Selu", scaled_exponential_unit, "alpha gamma", Merged::kRowWise},
    {"Shrink", shrink, "bias lambd", Merged::kRowWise},
    {"Sigmoid", unary_builder<sigmoid>, "", Merged::kRowWise},
    {"Softplus", [](In in) -> Outputs { return softplus(in.tensor(0), 1, /*threshold=*/40); }, "", Merged::kRowWise},
    {"Softsign", [](In in) -> Outputs { return in.tensor(0) / (1 + abs(in.tensor(0))); }, "", Merged::kRowWise},
    {"Swish", [](In in) -> Outputs { return in.tensor(0) * sigmoid(in.tensor(0) * in.number("alpha", 1)); }, "alpha",
     Merged::kRowWise},
    {"Tanh", hyperbolic_tangent, "", Merged::kRowWise},
    {"ThresholdedRelu", [](In in) -> Outputs { return where(in.tensor(0) > in.number("alpha", 1), in.tensor(0), 0); },
     "alpha", Merged::kRowWise},
});

}  // namespace

std::span<const Operator> activation_operators() { return kActivations; }

}  // namespace lazuli::onnx_import
