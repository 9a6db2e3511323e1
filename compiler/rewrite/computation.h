// What the graph passes take and give.
#pragma once

#include <algorithm>
#include <string>
#include <vector>

#include "lazuli/device/kernel/plan.h"
#include "lazuli/graph/graph_data.h"

namespace lazuli {

/// A graph, with the nodes whose values are wanted. A node may be a root more than once. Nodes that no root depends on
/// are dead: passes and listings leave them out.
struct Computation {
  Graph graph;
  std::vector<int> roots;

  /// For each node, how many roots and inputs of live nodes it is. That is 0 for a dead one.
  std::vector<int> count_uses() const;
  /// Whether a node, which may be a dead one, has an operation of one of these classes. A pass that finds nothing to
  /// work on returns its source, which saves a copy of the graph.
  template <typename... Classes>
  bool contains() const {
    return std::ranges::any_of(GraphData::of(graph).nodes, is_a<Classes...>);
  }
  /// A line for each live node, in the form of OperationList::to_string, and then the roots.
  std::string to_string() const;
};

/// What a graph is compiled for.
struct CompileMode {
  bool training = false;
  bool optimize = true;
  /// Those of the device.
  Limits limits;
};

}  // namespace lazuli
