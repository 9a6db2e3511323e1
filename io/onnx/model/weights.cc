#include "lazuli/io/onnx/model/weights.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>

#include <algorithm>

#include "lazuli/graph/graph_data.h"

namespace lazuli::onnx_import {
namespace {

bool is_transposition(const Array& a, const Array& b) {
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

/// PyTorch's older exporter numbers the later calls of a module, as in "block_1.dense" after "block.dense".
bool is_later_call(const std::string& later, const std::string& first) {
  const auto is_same_or_numbered = [](const std::string& part, const std::string& original) {
    return part == original || (part.starts_with(original + '_') &&
                                part.find_first_not_of("0123456789", original.size() + 1) == std::string::npos);
  };
  const std::vector<std::string> later_parts = absl::StrSplit(later, '.');
  const std::vector<std::string> first_parts = absl::StrSplit(first, '.');
  return !first.empty() && std::ranges::equal(later_parts, first_parts, is_same_or_numbered);
}

/// A tensor that cannot be read is refused where a node needs it, together with the model's other faults.
Role role_if_readable(const RoleClassifier& judge, const Model::Stored& stored) {
  try {
    return judge.role_of(stored);
  } catch (const Refusal&) {
    return Role::kFolded;
  }
}

}  // namespace

Weights::Weights(const Model& model) : model_(model), record_(model.graph()), uses_(model.graph()) {
  const RoleClassifier judge(model, record_, uses_);
  std::set<std::string> taken = tensor_names(model.graph());
  for (const Model::Stored& stored : model.stored()) {
    const std::string source = model.split_from(stored.name);
    Weight weight = {.tensor = stored.tensor,
                     .role = role_if_readable(judge, stored),
                     .name = stored.name,
                     .name_in_file = source.empty() ? stored.name : source,
                     .is_static = uses_.of(stored.name).kind == UseKind::kStatic};
    std::string name = weight.role >= Role::kDoubtful ? name_in_module(stored.name, weight.role) : "";
    if (const std::string table = name_of_tied_table(stored.name); !table.empty() && !taken.contains(table))
      name = table;
    if (taken.contains(name) && !name.empty()) name.append(".").append(stored.name);
    if (!name.empty() && !name.starts_with(kReservedPrefix) && taken.insert(name).second) weight.name = name;
    weights_[stored.name] = weight;
    if (weight.role >= Role::kDoubtful && stored.tensor->dims_size() == 2) matrices_.push_back(stored.name);
  }
  for (const std::string& name : matrices_) tie(name, weights_[name]);
}

const Weight* Weights::find(const std::string& name) const {
  const auto found = weights_.find(name);
  return found == weights_.end() ? nullptr : &found->second;
}

/// The newer exporter calls a table that is tied to an output layer by that layer's name, but PyTorch lists it under
/// the embedding's. This is that name, and empty for any other tensor.
std::string Weights::name_of_tied_table(const std::string& name) const {
  const Use use = uses_.of(name);
  if (use.kind != UseKind::kTable || record_.is_parameter(name) != true) return "";
  const std::string own = module_of(*use.node).value_or("") + ".weight";
  return own != name && record_.is_parameter(own) == true && !record_.has_been_folded(own) ? own : "";
}

/// Empty if it has its own name already, or if nothing shows its module.
std::string Weights::name_in_module(const std::string& name, Role role) const {
  if (record_.is_parameter(name).has_value()) return "";
  // Within one call, such as that of a linear layer, a parameter is only rearranged, and the result is called val_N.
  // Another call, such as exp, may change its values, so that call's name stays at the end.
  for (const std::string& target : record_.targets_of(name)) {
    if (record_.is_parameter(target) == true) return is_generated_name(name) ? target : absl::StrCat(target, ".", name);
  }

  const Use use = uses_.of(name);
  if (use.node == nullptr || (!is_generated_name(name) && !record_.is_folded(name))) return "";
  const std::string bias = use.kind == UseKind::kWeight ? uses_.bias_after(*use.node) : "";
  if (role == Role::kWeight && bias.ends_with("bias") && use.input == 1 && !uses_.is_added_from_outside(bias))
    return bias.substr(0, bias.rfind("bias")) + "weight";
  const std::string module = module_of(*use.node).value_or("");
  if (module.empty()) return "";
  return module + '.' + (role == Role::kWeight ? role_name(*use.node, use.input) : name);
}

/// Whether two tensors with generated names came from one parameter of the module.
bool Weights::have_one_parameter(const std::string& name, const std::string& other) const {
  const std::vector<std::string> targets = record_.targets_of(name);
  if (!targets.empty()) return targets == record_.targets_of(other);
  const Use use = uses_.of(name);
  const Use other_use = uses_.of(other);
  if (other_use.kind != UseKind::kWeight) return false;
  const std::string bias = uses_.bias_after(*use.node);
  if (!bias.empty()) return bias == uses_.bias_after(*other_use.node);
  return is_later_call(module_of(*use.node).value_or(""), module_of(*other_use.node).value_or(""));
}

void Weights::tie(const std::string& name, Weight& copy) const {
  if (uses_.of(name).kind != UseKind::kWeight) return;
  const Array& values = model_.elements(*copy.tensor);
  // An original is a table, or has kept its name, or stands before its copy. So no two can be each other's.
  bool stands_before = true;
  for (const std::string& other : matrices_) {
    stands_before &= other != name;
    const onnx::TensorProto& tensor = *weights_.at(other).tensor;
    if (other == name || tensor.data_type() != copy.tensor->data_type()) continue;
    const bool is_transposed = is_transposition(model_.elements(tensor), values);
    if (!is_transposed && !is_equal_copy(model_.elements(tensor), values)) continue;

    bool is_original = is_transposed && uses_.of(other).kind == UseKind::kTable;
    if (is_generated_name(name) && is_generated_name(other)) {
      is_original |= stands_before && have_one_parameter(name, other);
    } else if (is_generated_name(name)) {
      is_original |= is_transposed && record_.targets_of(name) == record_.targets_of(other);
    }
    if (!is_original) continue;
    copy.tied_to = other;
    copy.is_transposed_copy = is_transposed;
    return;
  }
}

}  // namespace lazuli::onnx_import
