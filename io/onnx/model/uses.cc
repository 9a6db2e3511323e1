#include "lazuli/io/onnx/model/uses.h"

#include <algorithm>
#include <ranges>

#include "lazuli/io/onnx/model/torch_record.h"

namespace lazuli::onnx_import {
namespace {

bool is_among(const onnx::NodeProto& node, std::initializer_list<std::string_view> operators) {
  return std::ranges::count(operators, node.op_type()) > 0;
}

bool is_matmul_or_convolution(const onnx::NodeProto& node) {
  return is_among(node, {"MatMul", "Gemm", "Conv", "ConvTranspose"});
}

/// Whether the operator's translation needs the values of this input at import, unless they depend on the data.
bool is_static_input(const onnx::NodeProto& node, int input) {
  if (is_among(node,
               {"BlackmanWindow", "ConstantOfShape", "HammingWindow", "HannWindow", "If", "MelWeightMatrix", "Range"}))
    return true;
  if (node.op_type() == "Loop") return input < 2;
  if (node.op_type() == "OneHot") return input == 1;
  if (is_among(node, {"Pad", "STFT"})) return input == 1 || input == 3;
  if (is_among(node, {"MaxUnpool", "NonMaxSuppression", "SequenceInsert"})) return input == 2;
  return input > 0 && (node.op_type().starts_with("Reduce") ||
                       is_among(node, {"AffineGrid", "CenterCropPad", "Col2Im", "CumProd",   "CumSum",
                                       "DFT",        "Dropout",       "Expand", "Reshape",   "Resize",
                                       "SequenceAt", "SequenceErase", "Slice",  "Split",     "SplitToSequence",
                                       "Squeeze",    "Tile",          "TopK",   "Unsqueeze", "Upsample"}));
}

bool is_recurrent(const onnx::NodeProto& node) { return is_among(node, {"GRU", "LSTM", "RNN"}); }

bool only_rearranges(const onnx::NodeProto& node) {
  return is_among(node, {"Cast", "CastLike", "Concat", "Expand", "Flatten", "Identity", "Reshape", "Slice", "Split",
                         "Squeeze", "Tile", "Transpose", "Unsqueeze"});
}

/// Whether this input is usually a number from the model's code.
bool is_literal_input(const onnx::NodeProto& node, int input) {
  if (is_among(node, {"Equal", "Greater", "GreaterOrEqual", "Less", "LessOrEqual", "OneHot", "Where"})) return true;
  if (node.op_type().ends_with("izeLinear") || node.op_type().starts_with("QLinear")) return true;
  return input > 0 && is_among(node, {"Clip", "NonMaxSuppression", "NegativeLogLikelihoodLoss", "Pad", "Pow",
                                      "SoftmaxCrossEntropyLoss"});
}

}  // namespace

Uses::Uses(const onnx::GraphProto& graph) {
  for (const onnx::ValueInfoProto& input : graph.input()) from_data_.insert(input.name());
  for (const onnx::TensorProto& tensor : graph.initializer()) from_data_.erase(tensor.name());

  forward_pass(graph);
  backward_pass(graph);
}

void Uses::forward_pass(const onnx::GraphProto& graph) {
  for (const onnx::NodeProto& node : graph.node()) {
    bool reads_data = false;
    for (int input = 0; input < node.input_size(); ++input)
      reads_data |= reads_values(node, input) && depends_on_data(node.input(input));
    for (const onnx::AttributeProto& attribute : node.attribute()) {
      // What a loop hands its body counts as data.
      for (const onnx::ValueInfoProto& input : attribute.g().input()) from_data_.insert(input.name());
      forward_pass(attribute.g());
      for (const onnx::ValueInfoProto& output : attribute.g().output()) reads_data |= depends_on_data(output.name());
    }
    if (reads_data) from_data_.insert(node.output().begin(), node.output().end());

    if (node.op_type() == "Sqrt") sqrt_inputs_.insert(node.input().begin(), node.input().end());
    if (node.input_size() < 2 || node.output().empty()) continue;

    if (is_matmul_or_convolution(node) && reads_data && !depends_on_data(node.input(1)))
      linear_maps_[node.output(0)].module = module_of(node).value_or("");
    if (node.op_type() == "Add") {
      note_bias(node, 0);
      note_bias(node, 1);
    }
  }
}

/// Records this input of an Add as a bias, if the other input is the result of a linear map.
void Uses::note_bias(const onnx::NodeProto& add, int input) {
  const std::string& bias = add.input(input);
  const auto found = linear_maps_.find(add.input(1 - input));
  if (found == linear_maps_.end() || depends_on_data(bias)) return;

  LinearMap& map = found->second;
  map.bias = bias;
  if (!map.module.empty() && module_of(add).value_or(map.module) != map.module) added_from_outside_.insert(bias);
}

void Uses::backward_pass(const onnx::GraphProto& graph) {
  for (const onnx::ValueInfoProto& output : graph.output()) uses_.try_emplace(output.name(), Use{UseKind::kOperand});

  for (const onnx::NodeProto& node : std::views::reverse(graph.node())) {
    for (const onnx::AttributeProto& attribute : node.attribute()) backward_pass(attribute.g());
    for (int input = 0; input < node.input_size(); ++input) {
      // Among uses of the same kind, the earliest in the model is visited last, and so wins.
      const Use use = use_by(node, input);
      if (use.kind >= of(node.input(input)).kind) uses_[node.input(input)] = use;
    }
  }
}

Use Uses::use_by(const onnx::NodeProto& node, int input) const {
  if (!reads_values(node, input)) return {};
  if (is_static_input(node, input)) return {UseKind::kStatic, &node, input};

  Use of_outputs;
  for (const std::string& output : node.output()) {
    if (!output.empty() && of(output).kind > of_outputs.kind) of_outputs = of(output);
  }
  of_outputs.is_repeated |= is_among(node, {"Expand", "Tile"});

  // Whatever a static value is computed from is static too, unless the data takes part, in which case each run computes
  // it. And a node that only rearranges a tensor passes on the use of its result, unless it concatenates the tensor
  // with the data, as with a class token.
  const bool meets_data = !node.output().empty() && depends_on_data(node.output(0));
  const bool joins_data = node.op_type() == "Concat" && meets_data;
  if (of_outputs.kind == UseKind::kStatic ? !meets_data || joins_data : only_rearranges(node) && !joins_data)
    return of_outputs;
  return {direct_use_by(node, input), &node, input};
}

UseKind Uses::direct_use_by(const onnx::NodeProto& node, int input) const {
  const std::string& op = node.op_type();
  if (op == "BatchNormalization" && input >= 3) return UseKind::kStatistic;
  if (input > 0 && is_layer(node)) return UseKind::kWeight;
  if (is_recurrent(node) && ((input >= 1 && input <= 3) || input == 7)) return UseKind::kWeight;
  if (op == "Einsum" && !node.output().empty() && depends_on_data(node.output(0))) return UseKind::kWeight;
  if (input > 0 && op == "MatMul" && depends_on_data(node.input(0))) return UseKind::kWeight;
  if (op == "Gather" && input == 0) return UseKind::kTable;
  if (op == "Add") return use_by_add(node, input);
  return is_literal_input(node, input) ? UseKind::kLiteral : UseKind::kOperand;
}

UseKind Uses::use_by_add(const onnx::NodeProto& add, int input) const {
  if (add.input_size() != 2 || add.output().empty()) return UseKind::kOperand;
  if (sqrt_inputs_.contains(add.output(0))) return UseKind::kLiteral;  // The epsilon in sqrt(variance + epsilon).
  return linear_maps_.contains(add.input(1 - input)) ? UseKind::kBias : UseKind::kOperand;
}

Use Uses::of(const std::string& tensor) const {
  const auto found = uses_.find(tensor);
  return found == uses_.end() ? Use() : found->second;
}

std::string Uses::bias_after(const onnx::NodeProto& node) const {
  if (node.output().empty()) return "";
  const auto found = linear_maps_.find(node.output(0));
  return found == linear_maps_.end() ? "" : found->second.bias;
}

bool is_layer(const onnx::NodeProto& node) {
  return node.op_type().ends_with("Normalization") || is_among(node, {"Gemm", "Conv", "ConvTranspose", "PRelu"});
}

std::string role_name(const onnx::NodeProto& node, int input) {
  if (node.op_type() == "BatchNormalization" && input >= 3) return input == 3 ? "running_mean" : "running_var";
  if (is_recurrent(node))
    return input == 1 ? "weight_ih" : (input == 2 ? "weight_hh" : (input == 3 ? "bias" : "peepholes"));
  return node.op_type() == "Add" || input == 2 ? "bias" : "weight";
}

bool reads_values(const onnx::NodeProto& node, int input) {
  return !is_among(node, {"EyeLike", "Shape", "Size"}) && (node.op_type() != "CastLike" || input == 0);
}

std::set<std::string> tensor_names(const onnx::GraphProto& graph) {
  std::set<std::string> names;
  for (const onnx::ValueInfoProto& input : graph.input()) names.insert(input.name());
  for (const onnx::TensorProto& tensor : graph.initializer()) names.insert(tensor.name());
  for (const onnx::NodeProto& node : graph.node()) {
    names.insert(node.output().begin(), node.output().end());
    for (const onnx::AttributeProto& attribute : node.attribute()) names.merge(tensor_names(attribute.g()));
  }
  return names;
}

}  // namespace lazuli::onnx_import
