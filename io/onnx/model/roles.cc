#include "lazuli/io/onnx/model/roles.h"

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>

#include <algorithm>
#include <cmath>

#include "lazuli/io/onnx/model/appearance.h"

namespace lazuli::onnx_import {
namespace {

/// PyTorch's layers call their parameters so, as in "in_proj_weight", and few buffers are.
bool is_named_like_weight(const std::string& name) {
  const std::string last = last_component(name);
  return absl::StrContains(last, "weight") || absl::StrContains(last, "bias");
}

bool is_named_like_scale_or_shift(const std::string& name) {
  return std::set<std::string>{"weight", "bias", "gamma", "beta"}.contains(last_component(name));
}

/// Exporters and optimisers name the numbers in a model's code so.
bool is_named_like_literal(const std::string& name) {
  return (name.starts_with("val_") && is_generated_name(name)) || name.starts_with("scalar_tensor") ||
         absl::StrContains(absl::AsciiStrToLower(name), "const");
}

}  // namespace

RoleClassifier::RoleClassifier(const Model& model, const TorchRecord& record, const Uses& uses)
    : model_(model), record_(record), uses_(uses) {
  const std::set<std::string> linear = {"Add", "Cast", "Constant", "Gemm", "Identity", "MatMul", "Transpose"};
  for (const onnx::NodeProto& node : model.graph().node()) {
    const std::optional<std::string> module = module_of(node);
    if (!module) continue;
    if (!linear.contains(node.op_type())) compound_modules_.insert(*module);
    if (node.op_type() == "InstanceNormalization" && !module->empty()) group_norms_.insert(*module);
    if (!module->empty()) compound_modules_.insert("");
    for (size_t dot = module->find('.'); dot != std::string::npos; dot = module->find('.', dot + 1))
      compound_modules_.insert(module->substr(0, dot));
  }
}

Role RoleClassifier::role_of(const Model::Stored& stored) const {
  const std::string& name = stored.name;
  const Use use = uses_.of(name);
  if (use.kind == UseKind::kNone || use.kind == UseKind::kStatic || !is_float_type(type_of(stored.tensor->data_type())))
    return Role::kFolded;
  const Array& values = model_.elements(*stored.tensor);
  const int64_t count = values.shape().elements();
  if (count == 0) return Role::kFolded;
  if (stored.is_in_node) {
    // PyTorch writes only constants so. Some other exporters write all weights so.
    const bool is_in_layer = use.kind >= UseKind::kBias && use.kind <= UseKind::kTable;
    return !model_.is_from_pytorch() && is_in_layer && count > 1 ? Role::kDoubtful : Role::kFolded;
  }

  // A single number that is surely a constant is folded, so that the compiler sees it.
  const bool is_copy = !model_.split_from(name).empty();
  const bool is_worth_naming = count > 1 || is_copy || record_.is_parameter(name).has_value();
  const Role constant = is_worth_naming ? Role::kConstant : Role::kFolded;
  if (const std::optional<Role> role = recorded_role(name, values, use))
    return role == Role::kConstant ? constant : *role;
  if (use.kind == UseKind::kStatistic) return Role::kConstant;
  const bool may_be_learnt = count == 1 && std::isfinite(values.at(0)) && is_attribute_of_module(name, values, use);
  if (may_be_learnt) return is_surely_weight(name, values, use) ? Role::kWeight : Role::kDoubtful;
  if (count == 1 && (use.kind == UseKind::kLiteral || !std::isfinite(values.at(0)))) return constant;
  if (is_named_like_literal(name) && !is_copy) {
    // PyTorch names so, too, the ones and zeros that stand for the scale and bias which a layer lacks.
    const bool stands_in = use.kind == UseKind::kWeight && name.starts_with("val_") && is_uniform(values);
    if (stands_in || (count == 1 && use.kind < UseKind::kBias)) return constant;
  }
  return is_surely_weight(name, values, use) ? Role::kWeight : Role::kDoubtful;
}

std::optional<Role> RoleClassifier::recorded_role(const std::string& name, const Array& values, const Use& use) const {
  if (const std::optional<bool> is_parameter = record_.is_parameter(name))
    return *is_parameter ? Role::kWeight : Role::kConstant;
  if (!record_.is_folded(name)) return std::nullopt;

  std::vector<std::string> parameters;
  bool has_buffer = false;
  for (const std::string& target : record_.targets_of(name)) {
    const bool is_parameter = record_.is_parameter(target) == true;
    if (is_parameter) parameters.push_back(target);
    // A buffer of indices only chooses among a parameter's elements.
    has_buffer |= !is_parameter && !target.ends_with("_ids") && !target.ends_with("index");
  }
  if (parameters.empty()) return record_.is_complete() || has_buffer ? std::optional(Role::kConstant) : std::nullopt;

  // The zeros for a missing bias are folded from the weight's shape, and a number from its type.
  const bool is_missing_bias =
      use.node != nullptr && is_layer(*use.node) && use.input == 2 &&
      std::ranges::all_of(parameters, [](const auto& each) { return each.ends_with("weight"); });
  if (is_uniform(values) && (is_missing_bias || (values.shape().rank() == 0 && is_generated_name(name))))
    return Role::kConstant;
  return has_buffer ? Role::kDoubtful : Role::kWeight;
}

/// PyTorch's older exporter writes the numbers in a model's code as nodes, and keeps the names of parameters and
/// buffers. Other tools name numbers too, but those have no axes.
bool RoleClassifier::is_attribute_of_module(const std::string& name, const Array& values, const Use& use) const {
  if (!model_.is_from_pytorch() || is_generated_name(name)) return false;
  if (name.starts_with("scalar_tensor") || name.starts_with("ortshared")) return false;
  return values.shape().rank() > 0 || (use.node != nullptr && use.node->name().starts_with('/'));
}

/// Whether the name of a product's right side, or a bias beside it, shows a layer.
bool RoleClassifier::is_of_layer(const std::string& name, const onnx::NodeProto& product) const {
  if (last_component(name) == "weight" || (product.input_size() > 2 && !product.input(2).empty())) return true;
  const std::string bias = uses_.bias_after(product);
  return !bias.empty() && !uses_.is_added_from_outside(bias);
}

bool RoleClassifier::is_surely_weight(const std::string& name, const Array& values, const Use& use) const {
  if (use.node == nullptr || values.shape().rank() == 0) return false;
  const onnx::NodeProto& node = *use.node;
  if (use.kind == UseKind::kWeight && node.op_type().ends_with("Normalization")) return true;
  // PyTorch's older exporter writes parameters and buffers alike, but keeps the names of both.
  const bool has_own_name = model_.is_from_pytorch() && !is_generated_name(name);
  if (has_own_name && !is_named_like_weight(name)) return false;

  switch (use.kind) {
    case UseKind::kWeight:
      if (use.input == 1 && node.op_type() != "PRelu" && !is_of_layer(name, node)) {
        if (looks_constructed(values) || (use.is_repeated && !is_named_like_weight(name))) return false;
      }
      if (node.op_type() == "Gemm" && node.input_size() == 2 && !is_named_like_weight(name))
        return !looks_like_adjacency(values);
      return node.op_type() != "MatMul" || is_weight_of_product(name, values, node);
    case UseKind::kTable: {
      const bool is_looked_up = node.input_size() > 1 && uses_.depends_on_data(node.input(1));
      return values.shape().rank() == 2 && (is_looked_up || is_named_like_weight(name)) && !looks_like_sines(values);
    }
    case UseKind::kBias:
      if (uses_.is_added_from_outside(name) && !is_named_like_scale_or_shift(name)) return false;
      return is_vector(values) && !looks_like_mask(values);
    case UseKind::kOperand: {
      if (node.op_type() != "Mul" && node.op_type() != "Add") return false;
      const bool is_of_group_norm = is_generated_name(name) && group_norms_.contains(module_of(node).value_or(""));
      return is_vector(values) && !looks_like_mask(values) && (is_named_like_scale_or_shift(name) || is_of_group_norm);
    }
    default:
      return false;
  }
}

bool RoleClassifier::is_weight_of_product(const std::string& name, const Array& values,
                                          const onnx::NodeProto& product) const {
  if (is_named_like_weight(name)) return true;
  if (looks_like_adjacency(values)) return false;
  // The exporter renames whatever it transposes, buffers too. Only in a linear layer is that surely a weight.
  const std::optional<std::string> module = module_of(product);
  return !module || !compound_modules_.contains(*module) || !uses_.bias_after(product).empty();
}

}  // namespace lazuli::onnx_import
