#include "lazuli/graph/rewrite.h"

#include <utility>

#include "lazuli/base/status.h"

namespace lazuli {

bool is_operation(const Node& node, std::string_view name) {
  return node.operation != nullptr && node.operation->name == name;
}

TensorRef Rewriting::add(Node node) {
  const Operation* const operation = node.operation.get();
  if (operation == nullptr || !operation->rewrite) return graph_.append(std::move(node));
  const bool is_optimization = operation->lowered != nullptr && !operation->rewrites_for_accuracy;
  if (is_optimization && !mode_.optimize) return graph_.append(std::move(node));

  Rewrite rewrite = {.node = node, .context = *this};
  for (const int input : node.inputs) rewrite.inputs.push_back(graph_.ref(input));
  TensorRef result = operation->rewrite(rewrite);
  if (!graph_.failure.ok()) return graph_.ref(kNoNode);
  if (!result.valid() && operation->lowered != nullptr) return graph_.append(std::move(node));
  if (!result.valid() || result.type() != node.type) {
    return graph_.fail(kind_name(node),
                       error(absl::StatusCode::kInternal, "its rewrite rule gave %s for %s", result.type().to_string(),
                             node.type.to_string()),
                       {});
  }
  if (std::string& name = graph_.nodes[GraphData::node_of(result)].name; name.empty()) name = node.name;
  return result;
}

TensorRef Rewriting::random_key() {
  if (const auto found = graph_.named.find(kRandomKeyName); found != graph_.named.end()) {
    return graph_.ref(found->second);
  }
  return graph_.append({.kind = NodeKind::kInput, .type = {DType::kI32, {2}}, .name = kRandomKeyName});
}

void Rewriting::mark_new_nodes(int result, bool shared) {
  shared_.resize(graph_.size(), shared);
  if (shared) shared_[result] = true;
}

bool Rewriting::is_shared(const TensorRef& tensor) const {
  const int node = GraphData::node_of(tensor);
  return node < std::ssize(shared_) && shared_[node];
}

}  // namespace lazuli
