#include "lazuli/graph/autodiff.h"

#include <algorithm>

#include "lazuli/base/status.h"
#include "lazuli/graph/basic_operations.h"

namespace lazuli {

absl::StatusOr<std::map<int, TensorRef>> differentiate(GraphData& graph, int y, std::vector<int> targets) {
  std::erase_if(targets, [y](int target) { return target > y; });
  std::map<int, TensorRef> found;
  if (targets.empty()) return found;
  const int first = std::ranges::min(targets);
  std::vector<bool> is_target(y + 1);
  for (const int target : targets) is_target[target] = true;
  std::vector<bool> leads_to_target = is_target;
  for (int node = first; node <= y; ++node) {
    for (const int input : graph.nodes[node].inputs) {
      if (leads_to_target[input] && is_float(graph.nodes[node].type.dtype)) leads_to_target[node] = true;
    }
  }

  std::map<int, TensorRef> pending = {{y, add_constant(graph, 1, graph.nodes[y].type)}};
  while (!pending.empty()) {
    LZ_RETURN_IF_ERROR(graph.check_size());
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

}  // namespace lazuli
