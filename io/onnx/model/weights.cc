#include "lazuli/io/onnx/model/weights.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>

#include <algorithm>

#include "lazuli/graph/graph_data.h"

namespace lazuli::onnx_import {
namespace {

// Uniform matrices are often equal by chance, so neither of these two counts them as copies.

bool is_transposed_copy(const Array& a, const Array& b) {
  if (a.shape().rank() != 2) return false;
  const int64_t rows = a.shape()[0];
  const int64_t columns = a.shape()[1];
  if (b.shape() != Shape{columns, rows}) return false;
  for (int64_t i = 0; i < rows * columns; ++i) {
    if (a.at(i) != b.at(i % columns * rows + i / columns)) return false;
  }
  return !is_uniform(a);
}

bool is_equal_copy(const Array& a, const Array& b) {
  return a.type() == b.type() && std::ranges::equal(a.bytes(), b.bytes()) && !is_uniform(a);
}

/// Whether the module name `later` denotes another call of the module `first`. PyTorch's older exporter numbers
/// repeated calls, as in "block_1.dense" after "block.dense".
bool is_later_call(const std::string& later, const std::string& first) {
  const auto is_same_or_numbered = [](const std::string& part, const std::string& original) {
    if (part == original) return true;
    const std::string prefix = original + '_';
    return part.starts_with(prefix) && part.find_first_not_of("0123456789", prefix.size()) == std::string::npos;
  };
  const std::vector<std::string> later_parts = absl::StrSplit(later, '.');
  const std::vector<std::string> first_parts = absl::StrSplit(first, '.');
  return !first.empty() && std::ranges::equal(later_parts, first_parts, is_same_or_numbered);
}

/// A tensor that cannot be decoded is not refused here, but when a node needs it, along with the model's other errors.
Role role_if_readable(const RoleClassifier& classifier, const Model::Stored& stored) {
  try {
    return classifier.role_of(stored);
  } catch (const Refusal&) {
    return Role::kFolded;
  }
}

}  // namespace

Weights::Weights(const Model& model) : model_(model), record_(model.graph()), uses_(model.graph()) {
  const RoleClassifier classifier(model, record_, uses_);
  std::set<std::string> taken = tensor_names(model.graph());

  for (const Model::Stored& stored : model.stored()) {
    const Role role = role_if_readable(classifier, stored);
    const std::string source = model.split_from(stored.name);
    weights_[stored.name] = {.tensor = stored.tensor,
                             .role = role,
                             .name = choose_name(stored.name, role, taken),
                             .name_in_file = source.empty() ? stored.name : source,
                             .is_static = uses_.of(stored.name).kind == UseKind::kStatic};
    if (role >= Role::kDoubtful && (stored.tensor->dims_size() == 2 || is_generated_name(stored.name)))
      maybe_tied_.push_back(stored.name);
  }

  for (const std::string& name : maybe_tied_) find_original(name, weights_[name]);
}

const Weight* Weights::find(const std::string& name) const {
  const auto found = weights_.find(name);
  return found == weights_.end() ? nullptr : &found->second;
}

std::string Weights::choose_name(const std::string& name, Role role, std::set<std::string>& taken) const {
  std::string candidate = name_of_tied_table(name);
  if (candidate.empty() || taken.contains(candidate))
    candidate = role >= Role::kDoubtful ? name_in_module(name, role) : "";
  if (candidate.empty()) return name;

  if (taken.contains(candidate)) absl::StrAppend(&candidate, ".", name);
  if (candidate.starts_with(kReservedPrefix) || taken.contains(candidate)) return name;
  taken.insert(candidate);
  return candidate;
}

/// If an embedding table is tied to an output layer, the newer exporter names it after that layer, whereas PyTorch
/// lists it under the embedding. This returns the embedding's name for such a table, and an empty string for any other
/// tensor.
std::string Weights::name_of_tied_table(const std::string& name) const {
  const Use use = uses_.of(name);
  if (use.kind != UseKind::kTable || record_.is_parameter(name) != true) return "";

  const std::string embedding = module_of(*use.node).value_or("") + ".weight";
  const bool is_missing_from_file = embedding != name && !record_.has_been_folded(embedding);
  return is_missing_from_file && record_.is_parameter(embedding) == true ? embedding : "";
}

/// Recovers the name that a renamed tensor had in its PyTorch module. The result is empty if the tensor still has its
/// own name, or if nothing shows which module it belongs to.
std::string Weights::name_in_module(const std::string& name, Role role) const {
  if (record_.is_parameter(name).has_value()) return "";

  // First, ask the record. If the exporter folds within one call, such as that of a linear layer, it only rearranges
  // the parameter, and names the result val_N. If it folds a separate call, such as exp, the values may differ from the
  // parameter's, so that call's name is kept as a suffix.
  for (const std::string& target : record_.targets_of(name)) {
    if (record_.is_parameter(target) == true) return is_generated_name(name) ? target : absl::StrCat(target, ".", name);
  }

  const Use use = uses_.of(name);
  if (use.node == nullptr || (!is_generated_name(name) && !record_.is_folded(name))) return "";

  // Next, name a weight after its bias, which is not transposed and so has kept its name.
  const std::string bias = use.kind == UseKind::kWeight ? uses_.bias_after(*use.node) : "";
  if (role == Role::kWeight && use.input == 1 && bias.ends_with("bias") && !uses_.is_added_from_outside(bias))
    return bias.substr(0, bias.rfind("bias")) + "weight";

  // Last, use the module of the node that reads it.
  const std::string module = module_of(*use.node).value_or("");
  if (module.empty()) return "";
  return module + '.' + (role == Role::kWeight ? role_name(*use.node, use.input) : name);
}

/// Whether two tensors with generated names came from the same PyTorch parameter. The evidence is the record, or else a
/// shared bias, or else the names of their modules.
bool Weights::come_from_same_parameter(const std::string& name, const std::string& other) const {
  const std::vector<std::string> targets = record_.targets_of(name);
  if (!targets.empty()) return targets == record_.targets_of(other);

  const Use use = uses_.of(name);
  const Use other_use = uses_.of(other);
  if (other_use.kind != UseKind::kWeight) return false;

  const std::string bias = uses_.bias_after(*use.node);
  if (!bias.empty() && !is_generated_name(bias)) return bias == uses_.bias_after(*other_use.node);
  return is_later_call(module_of(*use.node).value_or(""), module_of(*other_use.node).value_or(""));
}

/// Ties the weight `name` to the one that the exporter copied it from, if there is one. Equal values are not enough
/// evidence. The original must also be an embedding table, or have kept its name, or come before its copy. Those rules
/// also ensure that no two weights are tied to each other.
void Weights::find_original(const std::string& name, Weight& copy) const {
  if (uses_.of(name).kind != UseKind::kWeight) return;
  const Array& values = model_.elements(*copy.tensor);

  bool other_comes_first = true;
  for (const std::string& other : maybe_tied_) {
    if (other == name) other_comes_first = false;
    const onnx::TensorProto& tensor = *weights_.at(other).tensor;
    if (other == name || tensor.data_type() != copy.tensor->data_type()) continue;

    const bool is_transposed = is_transposed_copy(model_.elements(tensor), values);
    if (!is_transposed && !is_equal_copy(model_.elements(tensor), values)) continue;

    // An output layer that is tied to an embedding table.
    bool is_original = is_transposed && uses_.of(other).kind == UseKind::kTable;
    if (is_generated_name(name) && is_generated_name(other)) {
      // A module that is called twice, with a renamed copy of its weight for each call.
      is_original |= other_comes_first && come_from_same_parameter(name, other);
    } else if (is_generated_name(name)) {
      // A parameter that is used both as it is and transposed.
      is_original |= is_transposed && record_.targets_of(name) == record_.targets_of(other);
    }

    if (is_original) {
      copy.tied_to = other;
      copy.is_transposed_copy = is_transposed;
      return;
    }
  }
}

}  // namespace lazuli::onnx_import
