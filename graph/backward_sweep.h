// The traversal behind reverse-mode differentiation.
#pragma once

#include <absl/functional/function_ref.h>

#include <map>
#include <vector>

#include "lazuli/graph/graph_data.h"

namespace lazuli {

/// Visits nodes from the last to the first. By then all readers of a node have added their parts to its gradient.
class BackwardSweep {
 public:
  /// What the sweep does at a node.
  struct Plan {
    /// Whether a gradient that reaches the node is of any use.
    absl::FunctionRef<bool(int node)> wants;
    /// Whether its gradient is one of the results.
    absl::FunctionRef<bool(int node)> is_target;
    /// Whether its gradient goes no further.
    absl::FunctionRef<bool(int node)> stops_at;
    /// How many loops the sweep is within.
    int depth = 0;
  };

  /// Both have to outlive it.
  BackwardSweep(GraphData& graph, const Plan& plan) : graph_(graph), plan_(plan) {}

  /// Adds `part` to the gradient of one result of a node. Only a tuple has results other than 0.
  void accumulate(int node, const TensorRef& part, int result = 0);

  /// The gradients of the targets that were reached, by node.
  absl::StatusOr<std::map<int, TensorRef>> run();

 private:
  /// For each result of a node, its gradient so far.
  using Gradients = std::vector<TensorRef>;

  Backward rule_argument(int index, const Gradients& gradients);
  absl::Status pass_to_inputs(int index, const Gradients& gradients);
  absl::Status pass_through_loop(int end);

  GraphData& graph_;
  const Plan& plan_;
  /// The nodes that have received a gradient, and have yet to pass it on.
  std::map<int, Gradients> pending_;
  /// For each end of a loop that is pending, the gradients of its results, by their nodes.
  std::map<int, std::map<int, TensorRef>> loop_results_;
};

}  // namespace lazuli
