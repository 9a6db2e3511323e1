// Reverse-mode differentiation. The graph is copied in order, so by the time that a gradient node is reached, those
// before it have become ordinary operations: that is all that a gradient of a gradient needs.
#include <absl/container/flat_hash_map.h>

#include <algorithm>
#include <map>

#include "lazuli/device/status.h"
#include "lazuli/graph/basic_operations.h"
#include "lazuli/graph/compiler.h"

namespace lazuli {
namespace {

/// The gradients of `y` with respect to each of `targets` that it depends on, from one backward sweep.
absl::StatusOr<std::map<int, TensorRef>> sweep(GraphData& graph, int y, const std::vector<int>& targets) {
  std::map<int, TensorRef> found;
  if (targets.empty()) return found;
  const int first = std::ranges::min(targets);
  std::vector<bool> is_target(y + 1);
  for (const int target : targets) is_target[target] = true;
  std::vector<bool> leads_to_target = is_target;
  for (int node = first; node <= y; ++node) {
    for (const int input : graph.nodes[node].inputs) {
      if (leads_to_target[input] && graph.nodes[node].type.dtype == DType::kF32) leads_to_target[node] = true;
    }
  }

  std::map<int, TensorRef> pending = {{y, add_constant(graph, 1, graph.nodes[y].type.shape)}};
  while (!pending.empty()) {
    const auto [index, gradient] = *pending.rbegin();
    pending.erase(index);
    if (is_target[index]) found[index] = gradient;
    const Node node = graph.nodes[index];  // A copy: the graph grows below.
    if (node.operation == nullptr || !node.operation->gradient) continue;

    Backward backward{.output = graph.ref(index), .gradient = gradient};
    for (const int input : node.inputs) backward.inputs.push_back(graph.ref(input));
    for (; backward.which < std::ssize(node.inputs); ++backward.which) {
      const int input = node.inputs[backward.which];
      if (!leads_to_target[input]) continue;
      const TensorRef part = node.operation->gradient(backward);
      LZ_RETURN_IF_ERROR(within("the gradient of " + kind_name(node), graph.failure));
      if (!part.valid()) continue;
      if (part.type() != backward.input().type()) {
        return error(absl::StatusCode::kInternal, "the gradient rule of %s gave %s for an input of %s", kind_name(node),
                     part.type().to_string(), backward.input().type().to_string());
      }
      TensorRef& sum = pending[input];
      sum = sum.valid() ? add_gradients(sum, part) : part;
    }
  }
  return found;
}

}  // namespace

absl::StatusOr<Rooted> differentiate(const Rooted& source) {
  const GraphData& from = GraphData::of(source.graph);
  const std::vector<bool> live = from.ancestors(source.roots);
  absl::flat_hash_map<int, std::vector<int>> targets_of;
  for (int index = 0; index < from.size(); ++index) {
    const Node& node = from.nodes[index];
    if (live[index] && node.kind == NodeKind::kGradient && node.inputs[1] <= node.inputs[0]) {
      targets_of[node.inputs[0]].push_back(node.inputs[1]);
    }
  }

  Rooted result;
  GraphData& to = GraphData::of(result.graph);
  std::vector<int> renamed(from.size(), kNoNode);
  absl::flat_hash_map<int, std::map<int, TensorRef>> sweeps;
  for (int index = 0; index < from.size(); ++index) {
    if (!live[index]) continue;
    Node node = from.nodes[index];
    for (int& input : node.inputs) input = renamed[input];
    if (node.kind != NodeKind::kGradient) {
      renamed[index] = GraphData::node_of(to.append(std::move(node)));
      continue;
    }
    const int y = node.inputs[0];
    if (!sweeps.contains(y)) {
      std::vector<int> targets = targets_of[from.nodes[index].inputs[0]];
      for (int& target : targets) target = renamed[target];
      LZ_ASSIGN_OR_RETURN(sweeps[y], sweep(to, y, targets));
    }
    const TensorRef& found = sweeps[y][node.inputs[1]];
    // A node of its own, so that a later gradient can tell it from another tensor with the same values.
    renamed[index] = GraphData::node_of(found.valid() ? identity(found) : add_constant(to, 0, node.type.shape));
    to.nodes[renamed[index]].name = node.name;
  }
  for (const int root : source.roots) result.roots.push_back(renamed[root]);
  return result;
}

}  // namespace lazuli
