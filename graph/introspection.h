// Looking into a graph, for tools that check or export networks. chess/ is built on these functions.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "lazuli/device/attributes.h"
#include "lazuli/graph/graph.h"

namespace lazuli {

struct NodeInfo {
  /// The tensor that the node computes, which has its name and its type.
  TensorRef tensor;
  /// "input", "parameter", "custom" for an operation of the user's own, or else the operation as a graph document
  /// spells it, such as "matmul".
  std::string kind;
  /// Indices into the list of nodes. Each is less than this node's own.
  std::vector<int> inputs;
  /// The operation's attributes, as a graph document has them.
  Attributes attributes;
};

/// Lists the nodes in the order in which they were added.
std::vector<NodeInfo> nodes_of(const Graph& graph);

/// Returns a copy of `graph` in which some nodes, given by their indices, are frozen parameters that start from these
/// values. Each array must have the type of its node.
absl::StatusOr<Graph> replace_with_values(const Graph& graph, const std::map<int, Array>& values);

/// The "features" entry of a graph document, which says how the inputs are made from raw data. Lazuli only keeps it,
/// for whoever reads that data.
struct FeaturesEntry {
  /// Is empty if the graph has no such entry.
  std::string kind;
  Attributes settings;
};

FeaturesEntry features_entry(const Graph& graph);
/// The entry needs a kind, and settings whose names differ from each other and from "kind".
absl::Status set_features_entry(Graph& graph, const FeaturesEntry& entry);

}  // namespace lazuli
