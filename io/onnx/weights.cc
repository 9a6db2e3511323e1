#include "lazuli/io/onnx/weights.h"

#include <algorithm>
#include <cmath>
#include <ranges>
#include <set>

namespace lazuli::onnx_import {
namespace {

bool is_among(const std::string& name, std::initializer_list<std::string_view> names) {
  return std::ranges::count(names, name) > 0;
}

bool is_uniform(const Array& values) {
  const auto differs = [&](int64_t i) { return values.at(i) != values.at(0); };
  return std::ranges::none_of(std::views::iota(int64_t{0}, values.shape().elements()), differs);
}

/// Training leaves no exact zeros and ones among other values, as masks and tables of sines have, and nothing as large
/// as what masks a score.
bool looks_made(const Array& values) {
  constexpr double kMaskingSize = 1e4;
  bool has_zero = false;
  bool has_one = false;
  for (int64_t i = 0; i < values.shape().elements(); ++i) {
    if (!(std::abs(values.at(i)) < kMaskingSize)) return true;
    has_zero |= values.at(i) == 0;
    has_one |= values.at(i) == 1;
  }
  const bool is_matrix = std::ranges::count_if(values.shape().sizes(), [](int64_t size) { return size > 1; }) > 1;
  return is_matrix ? (has_zero || has_one) && !is_uniform(values) : has_zero && has_one;
}

bool is_transposition(const Array& a, const Array& b) {
  const int64_t rows = a.shape()[0];
  const int64_t columns = a.shape()[1];
  for (int64_t i = 0; i < rows * columns; ++i) {
    if (a.at(i) != b.at(i % columns * rows + i / columns)) return false;
  }
  return !is_uniform(a);
}

}  // namespace

Weights::Weights(const Model& model) : model_(model) { note_uses(model.graph()); }

void Weights::note_uses(const onnx::GraphProto& graph) {
  std::set<std::string> products;
  for (const onnx::NodeProto& node : graph.node()) {
    if (is_among(node.op_type(), {"MatMul", "Gemm", "Conv", "ConvTranspose"}))
      products.insert(node.output().begin(), node.output().end());
  }
  const auto use_by = [&](const onnx::NodeProto& node, int input) {
    const std::string& op = node.op_type();
    if (op == "Concat" ||
        (input == 0 && is_among(op, {"Cast", "CastLike", "Expand", "Flatten", "Identity", "Reshape", "Slice", "Split",
                                     "Squeeze", "Tile", "Transpose", "Unsqueeze"}))) {
      const Use later = node.output().empty() ? Use::kNone : use_of(node.output(0));
      return op == "Concat" || op == "Split" ? std::max(later, Use::kOperand) : later;
    }
    if (op == "Gather") return input == 0 ? Use::kTable : Use::kNone;
    if (op == "BatchNormalization" && input >= 3) return Use::kStatistic;
    if (op.ends_with("Normalization") || is_among(op, {"MatMul", "Gemm", "Conv", "ConvTranspose", "PRelu"}))
      return Use::kWeight;
    if (op == "Add" && node.input_size() == 2 && products.contains(node.input(1 - input))) return Use::kBias;
    const bool is_operand = is_among(op, {"Add", "Mul", "Sum"}) || (op == "Attention" && input <= 3) ||
                            (node.input_size() == 1 && !is_among(op, {"Shape", "Size", "Reciprocal", "Sqrt"})) ||
                            (op == "Resize" && input == 0);
    return is_operand ? Use::kOperand : Use::kNone;
  };
  for (const onnx::NodeProto& node : std::views::reverse(graph.node())) {
    for (const onnx::AttributeProto& attribute : node.attribute()) note_uses(attribute.g());
    for (int input = 0; input < node.input_size(); ++input) {
      const Use use = std::max(use_of(node.input(input)), use_by(node, input));
      uses_[node.input(input)] = use;
    }
  }
}

Weights::Use Weights::use_of(const std::string& name) const {
  const auto found = uses_.find(name);
  return found == uses_.end() ? Use::kNone : found->second;
}

bool Weights::is_weight(const onnx::TensorProto& tensor) const {
  const Use use = use_of(tensor.name());
  if (use == Use::kNone || use == Use::kStatistic || type_of(tensor.data_type()) > Type::kDouble) return false;
  const Array& values = model_.elements(tensor);
  if (values.shape().rank() == 0 || values.shape().elements() < (use == Use::kOperand ? 2 : 1)) return false;
  // PyTorch's exporter names so the ones and zeros that stand for the scale and bias which a layer lacks.
  if (use >= Use::kWeight) return !tensor.name().starts_with("val_") || !is_uniform(values);
  return !looks_made(values);
}

const onnx::TensorProto* Weights::tied_to(const onnx::TensorProto& tensor) const {
  if (tensor.dims_size() != 2 || use_of(tensor.name()) != Use::kWeight || !is_weight(tensor)) return nullptr;
  for (const onnx::TensorProto& table : model_.graph().initializer()) {
    if (table.dims_size() == 2 && table.dims(0) == tensor.dims(1) && table.dims(1) == tensor.dims(0) &&
        table.data_type() == tensor.data_type() && use_of(table.name()) == Use::kTable &&
        is_transposition(model_.elements(table), model_.elements(tensor))) {
      return &table;
    }
  }
  return nullptr;
}

}  // namespace lazuli::onnx_import
