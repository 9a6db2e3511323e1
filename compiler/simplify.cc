#include <absl/hash/hash.h>

#include <optional>
#include <tuple>
#include <typeindex>
#include <unordered_map>
#include <utility>

#include "lazuli/compiler/pipeline.h"
#include "lazuli/device/kernel/formula_operation.h"
#include "lazuli/graph/basic_operations.h"

namespace lazuli {
namespace {

/// The value of every element of `node`, if it is a formula of constants.
std::optional<double> folded_value(const GraphData& graph, const Node& node) {
  const auto* operation = lowered_as<FormulaOperation>(node);
  if (operation == nullptr || operation->row_axis() || node.inputs.empty()) return std::nullopt;
  if (node.operation->is_custom) return std::nullopt;  // It may record other kernels than its formula.
  std::vector<double> values;
  for (const int input : node.inputs) {
    const std::optional<double> value = constant_value(graph.nodes[input]);
    if (!value) return std::nullopt;
    values.push_back(*value);
  }
  return operation->fold(graph.operands(node), values, node.type.dtype);
}

/// Nodes with equal keys compute the same: a class, its settings, an object if only that very one will do, the type of
/// the elements, and the inputs.
using Key = std::tuple<std::type_index, std::string, const DeviceOperation*, DType, absl::InlinedVector<int, 4>>;

Key key_of(const Node& node) {
  const DeviceOperation& lowered = *node.operation->lowered;
  const DeviceOperation* const object = node.operation->is_custom ? &lowered : nullptr;
  return {typeid(lowered), lowered.to_string(), object, node.type.dtype, node.inputs};
}

class Simplifier {
 public:
  explicit Simplifier(GraphData& graph) : graph_(graph) {}

  /// The node that computes what `node` does: a known one if there is one.
  int add(Node node) {
    if (node.kind != NodeKind::kOperation) return GraphData::node_of(graph_.append(std::move(node)));
    const std::string name = std::move(node.name);
    node.name.clear();
    const int index = lowered_as<Copy>(node) != nullptr ? node.inputs[0] : add_operation(std::move(node));
    if (graph_.nodes[index].name.empty()) graph_.nodes[index].name = name;
    return index;
  }

 private:
  int add_operation(Node node) {
    if (const std::optional<double> value = folded_value(graph_, node)) {
      add_constant(graph_, *value, node.type);
    } else {
      graph_.append(std::move(node));
    }
    const auto [known, is_new] = known_.try_emplace(key_of(graph_.nodes.back()), graph_.size() - 1);
    if (!is_new) graph_.nodes.pop_back();
    return known->second;
  }

  GraphData& graph_;
  std::unordered_map<Key, int, absl::Hash<Key>> known_;
};

}  // namespace

Rooted simplify(const Rooted& source) {
  const GraphData& from = GraphData::of(source.graph);
  const std::vector<bool> live = from.ancestors(source.roots);
  Rooted result;
  Simplifier simplifier(GraphData::of(result.graph));
  GraphData::of(result.graph).nodes.reserve(from.size());
  std::vector<int> renamed(from.size(), kNoNode);
  for (int index = 0; index < from.size(); ++index) {
    if (!live[index]) continue;
    Node node = from.nodes[index];
    for (int& input : node.inputs) input = renamed[input];
    renamed[index] = simplifier.add(std::move(node));
  }
  for (const int root : source.roots) result.roots.push_back(renamed[root]);
  return result;
}

}  // namespace lazuli
