// The compiler's passes, in their order. None changes the graph that it is given, and none recurses.
#pragma once

#include <absl/status/statusor.h>

#include <vector>

#include "lazuli/device/operation_list.h"
#include "lazuli/graph/rewrite.h"

namespace lazuli {

/// A graph, with the nodes that the passes have to keep. A node may be a root more than once.
struct Rooted {
  Graph graph;
  std::vector<int> roots;
};

/// Applies the rewrite rules, and replaces each gradient node with the operations that compute it, for all that a root
/// depends on.
absl::StatusOr<Rooted> expand(const Rooted& source, const CompileMode& mode);

/// Folds constants and merges nodes that compute the same. It must follow expand(), to which twins are distinct.
Rooted simplify(const Rooted& source);

struct Lowered {
  OperationList operations;
  /// For each root, its tensor: an external one for a leaf, else a result.
  std::vector<int> roots;
};

/// A DeviceOperation for each node that a root depends on. With `reuse`, gradients accumulate in place where they can.
Lowered lower(const Rooted& source, bool reuse);

/// All that a program for `outputs` computes: those, then each update's state and value.
std::vector<int> roots_of(const GraphData& graph, const std::vector<int>& outputs);

/// Runs the passes. The result has the graph's updates, and a root, which is a result, for each of `outputs`.
absl::StatusOr<Lowered> compile_graph(const Graph& graph, const std::vector<int>& outputs, const CompileMode& mode);

}  // namespace lazuli
