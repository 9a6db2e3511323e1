#include "lazuli/graph/autodiff.h"

#include <absl/cleanup/cleanup.h>

#include <algorithm>

#include "lazuli/graph/backward_sweep.h"
#include "lazuli/graph/basic_operations.h"
#include "lazuli/graph/loop.h"

namespace lazuli {
namespace {

/// For each node up to `y`, whether a gradient can flow from it to one of `targets`. Inputs stand before their readers,
/// so one pass in order finds them all.
std::vector<bool> find_ways_to(const std::vector<int>& targets, const GraphData& graph, int y) {
  std::vector<bool> leads_to_target(y + 1);
  for (const int target : targets) leads_to_target[target] = true;
  for (int index = std::ranges::min(targets); index <= y; ++index) {
    const Node& node = graph.nodes[index];
    const bool can_have_gradient =
        is_float(node.type.dtype) || is_tuple(node) || is_a<LoopEnd>(graph.nodes[behind_copies(graph, index)]);
    for (const int input : node.inputs) {
      if (can_have_gradient && leads_to_target[input]) leads_to_target[index] = true;
    }
  }
  return leads_to_target;
}

}  // namespace

absl::StatusOr<std::map<int, TensorRef>> add_backward_sweep(GraphData& graph, int y, std::vector<int> targets) {
  // A node that was added after y cannot be one that y depends on.
  std::erase_if(targets, [y](int target) { return target > y; });
  if (targets.empty()) return std::map<int, TensorRef>();
  std::ranges::sort(targets);

  const absl::Cleanup restore_subject = [&graph, before = graph.subject_of_new_nodes] {
    graph.subject_of_new_nodes = before;
  };
  const std::vector<bool> leads_to_target = find_ways_to(targets, graph, y);
  const auto wants = [&](int node) { return node <= y && leads_to_target[node]; };
  const auto is_target = [&](int node) { return std::ranges::binary_search(targets, node); };
  const auto never = [](int /*node*/) { return false; };
  const BackwardSweep::Plan plan = {wants, is_target, never};

  // The gradient of sum(y) with respect to y is all ones.
  BackwardSweep sweep(graph, plan);
  sweep.accumulate(y, add_constant(graph, 1, TensorType(graph.nodes[y].type)));
  return sweep.run();
}

}  // namespace lazuli
