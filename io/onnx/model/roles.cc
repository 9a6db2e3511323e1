#include "lazuli/io/onnx/model/roles.h"

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>

#include <algorithm>
#include <cmath>

#include "lazuli/io/onnx/model/appearance.h"

namespace lazuli::onnx_import {
namespace {

/// PyTorch's layers give their parameters such names, as in "in_proj_weight", and buffers rarely have them.
bool is_named_like_weight(const std::string& name) {
  const std::string last = last_component(name);
  return absl::StrContains(last, "weight") || absl::StrContains(last, "bias");
}

bool is_named_like_scale_or_shift(const std::string& name) {
  return std::set<std::string>{"weight", "bias", "gamma", "beta"}.contains(last_component(name));
}

/// Exporters and graph optimisers give such names to the numbers that stand in a model's code.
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

    // All the modules that enclose this one are compound, including the top-level one.
    if (!module->empty()) compound_modules_.insert("");
    for (size_t dot = module->find('.'); dot != std::string::npos; dot = module->find('.', dot + 1))
      compound_modules_.insert(module->substr(0, dot));
  }
}

Role RoleClassifier::role_of(const Model::Stored& stored) const {
  const std::string& name = stored.name;
  const Use use = uses_.of(name);
  if (use.kind == UseKind::kNone || use.kind == UseKind::kStatic) return Role::kFolded;
  if (const Type type = type_of(stored.tensor->data_type()); !is_float_type(type)) {
    // Quantised weights are not trained, and nothing is gained by computing with them at import.
    constexpr int64_t kMaxFoldedBytes = 4096;
    const bool is_quantized = (type == Type::kInt8 || type == Type::kUint8) && !stored.is_in_node;
    return is_quantized && model_.elements(*stored.tensor).shape().elements() > kMaxFoldedBytes ? Role::kConstant
                                                                                                : Role::kFolded;
  }

  const Array& values = model_.elements(*stored.tensor);
  const int64_t count = values.shape().elements();
  if (count == 0) return Role::kFolded;

  // PyTorch writes only constants as Constant nodes, but some other exporters write all their weights that way.
  if (stored.is_in_node) {
    const bool is_in_layer = use.kind == UseKind::kBias || use.kind == UseKind::kWeight || use.kind == UseKind::kTable;
    return !model_.is_from_pytorch() && is_in_layer && count > 1 ? Role::kDoubtful : Role::kFolded;
  }

  // A constant that is a single number is folded, so that the compiler can see its value, unless PyTorch had a name
  // for it or it was split from another tensor.
  const bool stays_parameter = count > 1 || !model_.split_from(name).empty() || record_.is_parameter(name).has_value();
  const Role constant = stays_parameter ? Role::kConstant : Role::kFolded;

  if (const std::optional<Role> role = recorded_role(name, values, use))
    return role == Role::kConstant ? constant : *role;
  if (use.kind == UseKind::kStatistic) return Role::kConstant;
  if (is_surely_constant(name, values, use)) return constant;
  return is_surely_weight(name, values, use) ? Role::kWeight : Role::kDoubtful;
}

std::optional<Role> RoleClassifier::recorded_role(const std::string& name, const Array& values, const Use& use) const {
  if (const std::optional<bool> is_parameter = record_.is_parameter(name))
    return *is_parameter ? Role::kWeight : Role::kConstant;
  if (!record_.is_folded(name)) return std::nullopt;

  // The exporter has folded this tensor from others, so its role follows from theirs.
  std::vector<std::string> parameters;
  bool has_buffer = false;
  for (const std::string& target : record_.targets_of(name)) {
    if (record_.is_parameter(target) == true) {
      parameters.push_back(target);
      continue;
    }
    // A buffer of indices only selects among a parameter's elements, so the result is still a weight.
    const bool holds_indices = target.ends_with("_ids") || target.ends_with("index");
    if (!holds_indices) has_buffer = true;
  }
  if (parameters.empty()) return record_.is_complete() || has_buffer ? std::optional(Role::kConstant) : std::nullopt;

  // Two kinds of constant are folded from a parameter without using its values: the zeros for a missing bias, which
  // take the weight's shape, and a scalar that takes its type.
  const auto is_weight = [](const std::string& target) { return target.ends_with("weight"); };
  const bool is_bias_input = use.node != nullptr && is_layer(*use.node) && use.input == 2;
  const bool is_missing_bias = is_bias_input && std::ranges::all_of(parameters, is_weight);
  const bool is_literal_scalar = values.shape().rank() == 0 && is_generated_name(name);
  if (is_uniform(values) && (is_missing_bias || is_literal_scalar)) return Role::kConstant;

  return has_buffer ? Role::kDoubtful : Role::kWeight;
}

bool RoleClassifier::is_surely_constant(const std::string& name, const Array& values, const Use& use) const {
  const bool is_single_number = values.shape().elements() == 1;
  if (is_single_number) {
    if (!std::isfinite(values.at(0))) return true;
    if (is_attribute_of_module(name, values, use)) return false;  // It may be learnt, as a temperature is.
    if (use.kind == UseKind::kLiteral) return true;
  }
  if (!is_named_like_literal(name) || !model_.split_from(name).empty()) return false;

  // PyTorch also gives such names to the ones and zeros that replace a scale or bias which a layer does not have.
  const bool replaces_parameter = use.kind == UseKind::kWeight && name.starts_with("val_") && is_uniform(values);
  return replaces_parameter || (is_single_number && use.kind < UseKind::kBias);
}

bool RoleClassifier::is_surely_weight(const std::string& name, const Array& values, const Use& use) const {
  if (use.node == nullptr || values.shape().rank() == 0) return false;
  const onnx::NodeProto& node = *use.node;
  if (use.kind == UseKind::kWeight && node.op_type().ends_with("Normalization")) return true;

  // PyTorch's older exporter stores parameters and buffers alike, but it keeps the names of both.
  const bool has_module_name = model_.is_from_pytorch() && !is_generated_name(name);
  if (has_module_name && !is_named_like_weight(name)) return false;

  switch (use.kind) {
    case UseKind::kWeight:
      return is_surely_layer_weight(name, values, use);
    case UseKind::kTable: {
      const bool is_indexed_by_data = node.input_size() > 1 && uses_.depends_on_data(node.input(1));
      const bool is_embedding = values.shape().rank() == 2 && (is_indexed_by_data || is_named_like_weight(name));
      return is_embedding && !looks_like_sines(values);
    }
    case UseKind::kBias:
      if (uses_.is_added_from_outside(name) && !is_named_like_scale_or_shift(name)) return false;
      return is_vector(values) && !looks_like_mask(values);
    case UseKind::kOperand: {
      // This is the scale or shift of a normalisation that was exported as separate operators.
      if (node.op_type() != "Mul" && node.op_type() != "Add") return false;
      const bool is_in_group_norm = is_generated_name(name) && group_norms_.contains(module_of(node).value_or(""));
      return is_vector(values) && !looks_like_mask(values) && (is_named_like_scale_or_shift(name) || is_in_group_norm);
    }
    case UseKind::kNone:
    case UseKind::kLiteral:
    case UseKind::kStatistic:
    case UseKind::kStatic:
      break;
  }
  return false;
}

bool RoleClassifier::is_surely_layer_weight(const std::string& name, const Array& values, const Use& use) const {
  const onnx::NodeProto& node = *use.node;

  // A matmul or a convolution may also apply a fixed transform, such as a blur or a Fourier basis.
  const bool may_be_fixed_transform =
      (use.input == 1 || node.op_type() == "Einsum") && node.op_type() != "PRelu" && !has_signs_of_layer(name, node);
  if (may_be_fixed_transform) {
    if (looks_constructed(values)) return false;
    if (use.is_repeated && !is_named_like_weight(name)) return false;
  }

  if (node.op_type() == "MatMul") return is_surely_matmul_weight(name, values, node);
  const bool is_gemm_without_bias = node.op_type() == "Gemm" && node.input_size() == 2;
  return !is_gemm_without_bias || is_named_like_weight(name) || !looks_like_adjacency(values);
}

bool RoleClassifier::is_surely_matmul_weight(const std::string& name, const Array& values,
                                             const onnx::NodeProto& matmul) const {
  if (is_named_like_weight(name)) return true;
  if (looks_like_adjacency(values)) return false;

  // The exporter renames whatever it transposes, including buffers. Only in a linear layer is that surely a weight.
  const std::optional<std::string> module = module_of(matmul);
  return !module || !compound_modules_.contains(*module) || !uses_.bias_after(matmul).empty();
}

bool RoleClassifier::is_attribute_of_module(const std::string& name, const Array& values, const Use& use) const {
  // PyTorch's older exporter writes the numbers in a model's code as Constant nodes, so an initializer with a real name
  // is a parameter or a buffer. Tools that process the model later name numbers too, but theirs are of rank 0.
  if (!model_.is_from_pytorch() || is_generated_name(name)) return false;
  if (name.starts_with("scalar_tensor") || name.starts_with("ortshared")) return false;

  const bool is_from_older_exporter = use.node != nullptr && use.node->name().starts_with('/');
  return values.shape().rank() > 0 || is_from_older_exporter;
}

bool RoleClassifier::has_signs_of_layer(const std::string& name, const onnx::NodeProto& node) const {
  const bool has_bias_input = node.input_size() > 2 && !node.input(2).empty();
  if (last_component(name) == "weight" || has_bias_input) return true;

  const std::string bias = uses_.bias_after(node);
  return !bias.empty() && !uses_.is_added_from_outside(bias);
}

}  // namespace lazuli::onnx_import
