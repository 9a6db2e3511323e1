#include "lazuli/graph/introspection.h"

#include <set>

#include "lazuli/base/status.h"
#include "lazuli/base/text.h"
#include "lazuli/graph/graph_data.h"

namespace lazuli {

std::vector<NodeInfo> nodes_of(const Graph& graph) {
  GraphData& data = GraphData::of(graph);
  std::vector<NodeInfo> nodes;
  nodes.reserve(data.size());
  for (int index = 0; index < data.size(); ++index) {
    const Node& node = data.nodes[index];
    const bool is_custom = node.operation != nullptr && node.operation->is_custom;
    nodes.push_back({data.ref(index),
                     is_custom ? "custom" : kind_name(node),
                     {node.inputs.begin(), node.inputs.end()},
                     node.operation != nullptr ? node.operation->attributes : Attributes()});
  }
  return nodes;
}

absl::StatusOr<Graph> replace_with_values(const Graph& graph, const std::map<int, Array>& values) {
  Graph copy = graph.clone();
  GraphData& data = GraphData::of(copy);
  for (const auto& [index, array] : values) {
    if (index < 0 || index >= data.size()) return invalid("the graph has no node %d", index);
    Node& node = data.nodes[index];
    if (array.type() != node.type) {
      return invalid("node %d is %s, and cannot become a parameter of %s", index, node.type.to_string(),
                     array.type().to_string());
    }

    // Every parameter needs a name.
    const std::string name = node.name.empty() ? formatted("%svalues.%d", kReservedPrefix, index) : node.name;
    node = {.kind = NodeKind::kParameter,
            .type = array.type(),
            .name = name,
            .initial_values = std::make_shared<Array>(array)};
    data.named[name] = index;
  }
  return copy;
}

// A graph holds the kind as the first of the entry's attributes.
FeaturesEntry features_entry(const Graph& graph) {
  const Attributes& stored = GraphData::of(graph).features;
  if (stored.empty()) return {};
  return {std::get<std::string>(stored.front().second), {stored.begin() + 1, stored.end()}};
}

absl::Status set_features_entry(Graph& graph, const FeaturesEntry& entry) {
  if (entry.kind.empty()) return invalid("the features need a kind");
  Attributes stored = {{"kind", entry.kind}};
  std::set<std::string> names = {"kind"};
  for (const auto& [name, value] : entry.settings) {
    if (!names.insert(name).second) return invalid("the features have the key %s twice", quote(name));
    stored.emplace_back(name, value);
  }

  GraphData::of(graph).features = std::move(stored);
  return absl::OkStatus();
}

}  // namespace lazuli
