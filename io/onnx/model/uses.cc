#include "lazuli/io/onnx/model/uses.h"

#include <algorithm>
#include <ranges>

#include "lazuli/io/onnx/model/torch_record.h"

namespace lazuli::onnx_import {
namespace {

bool is_among(const onnx::NodeProto& node, std::initializer_list<std::string_view> operators) {
  return std::ranges::count(operators, node.op_type()) > 0;
}

bool is_product(const onnx::NodeProto& node) { return is_among(node, {"MatMul", "Gemm", "Conv", "ConvTranspose"}); }

/// The inputs whose translations ask for their numbers.
bool is_static(const onnx::NodeProto& node, int input) {
  if (is_among(node, {"ConstantOfShape", "If", "Range"})) return true;
  if (node.op_type() == "OneHot") return input == 1;
  if (node.op_type() == "Pad") return input == 1 || input == 3;
  return input > 0 &&
         (node.op_type().starts_with("Reduce") ||
          is_among(node, {"CumProd", "CumSum", "Dropout", "Expand", "Reshape", "Resize", "SequenceAt", "Slice", "Split",
                          "SplitToSequence", "Squeeze", "Tile", "Unsqueeze", "Upsample"}));
}

bool only_rearranges(const onnx::NodeProto& node) {
  return is_among(node, {"Cast", "CastLike", "Concat", "Expand", "Flatten", "Identity", "Reshape", "Slice", "Split",
                         "Squeeze", "Tile", "Transpose", "Unsqueeze"});
}

bool is_literal(const onnx::NodeProto& node, int input) {
  if (is_among(node, {"Equal", "Greater", "GreaterOrEqual", "Less", "LessOrEqual", "OneHot", "Where"})) return true;
  return input > 0 && is_among(node, {"Clip", "NegativeLogLikelihoodLoss", "Pad", "Pow", "SoftmaxCrossEntropyLoss"});
}

}  // namespace

Uses::Uses(const onnx::GraphProto& graph) {
  for (const onnx::ValueInfoProto& input : graph.input()) from_data_.insert(input.name());
  for (const onnx::TensorProto& tensor : graph.initializer()) from_data_.erase(tensor.name());
  follow_data(graph);
  note_uses(graph);
}

void Uses::follow_data(const onnx::GraphProto& graph) {
  for (const onnx::NodeProto& node : graph.node()) {
    bool reads_data = false;
    for (int input = 0; input < node.input_size(); ++input)
      reads_data |= reads_values(node, input) && depends_on_data(node.input(input));
    for (const onnx::AttributeProto& attribute : node.attribute()) {
      follow_data(attribute.g());
      for (const onnx::ValueInfoProto& output : attribute.g().output()) reads_data |= depends_on_data(output.name());
    }
    if (reads_data) from_data_.insert(node.output().begin(), node.output().end());

    if (node.op_type() == "Sqrt") under_roots_.insert(node.input().begin(), node.input().end());
    if (node.input_size() < 2 || node.output().empty()) continue;
    if (is_product(node) && reads_data && !depends_on_data(node.input(1))) {
      biases_[node.output(0)];
      modules_of_products_[node.output(0)] = module_of(node).value_or("");
    }
    for (int input = 0; input < 2 && node.op_type() == "Add"; ++input) {
      const auto product = biases_.find(node.input(1 - input));
      if (product == biases_.end() || depends_on_data(node.input(input))) continue;
      product->second = node.input(input);
      const std::string& layer = modules_of_products_.at(product->first);
      if (!layer.empty() && module_of(node).value_or(layer) != layer) added_from_outside_.insert(node.input(input));
    }
  }
}

void Uses::note_uses(const onnx::GraphProto& graph) {
  for (const onnx::ValueInfoProto& output : graph.output()) uses_.try_emplace(output.name(), Use{UseKind::kOperand});
  for (const onnx::NodeProto& node : std::views::reverse(graph.node())) {
    for (const onnx::AttributeProto& attribute : node.attribute()) note_uses(attribute.g());
    for (int input = 0; input < node.input_size(); ++input) {
      // The nodes come last to first, so of uses of one kind the first one remains.
      const Use use = use_by(node, input);
      if (use.kind >= of(node.input(input)).kind) uses_[node.input(input)] = use;
    }
  }
}

Use Uses::use_by(const onnx::NodeProto& node, int input) const {
  if (!reads_values(node, input)) return {};
  if (is_static(node, input)) return {UseKind::kStatic, &node, input};
  Use later;
  for (const std::string& output : node.output()) {
    if (!output.empty() && of(output).kind > later.kind) later = of(output);
  }
  const bool joins_data = node.op_type() == "Concat" && !node.output().empty() && depends_on_data(node.output(0));
  later.is_repeated |= is_among(node, {"Expand", "Tile"});
  if (later.kind == UseKind::kStatic || (only_rearranges(node) && !joins_data)) return later;

  UseKind kind = is_literal(node, input) ? UseKind::kLiteral : UseKind::kOperand;
  if (node.op_type() == "Add") kind = kind_of_addend(node, input);
  if (node.op_type() == "Gather" && input == 0) kind = UseKind::kTable;
  if (input > 0 && (is_layer(node) || (node.op_type() == "MatMul" && depends_on_data(node.input(0)))))
    kind = node.op_type() == "BatchNormalization" && input >= 3 ? UseKind::kStatistic : UseKind::kWeight;
  return {kind, &node, input};
}

UseKind Uses::kind_of_addend(const onnx::NodeProto& node, int input) const {
  if (node.input_size() != 2 || node.output().empty()) return UseKind::kOperand;
  if (under_roots_.contains(node.output(0))) return UseKind::kLiteral;
  return biases_.contains(node.input(1 - input)) ? UseKind::kBias : UseKind::kOperand;
}

Use Uses::of(const std::string& tensor) const {
  const auto found = uses_.find(tensor);
  return found == uses_.end() ? Use() : found->second;
}

std::string Uses::bias_after(const onnx::NodeProto& product) const {
  const auto found = product.output().empty() ? biases_.end() : biases_.find(product.output(0));
  return found == biases_.end() ? "" : found->second;
}

bool is_layer(const onnx::NodeProto& node) {
  return node.op_type().ends_with("Normalization") || is_among(node, {"Gemm", "Conv", "ConvTranspose", "PRelu"});
}

std::string role_name(const onnx::NodeProto& node, int input) {
  if (node.op_type() == "BatchNormalization" && input >= 3) return input == 3 ? "running_mean" : "running_var";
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
