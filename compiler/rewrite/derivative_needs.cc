#include "lazuli/compiler/rewrite/derivative_needs.h"

#include <algorithm>

#include "lazuli/graph/basic_operations.h"

namespace lazuli {

DerivativeNeeds::DerivativeNeeds(const Computation& source) {
  const GraphData& graph = GraphData::of(source.graph);
  const std::vector<int> uses = source.count_uses();
  orders_.resize(graph.size());
  depends_on_target_.resize(graph.size());

  // A gradient node differentiates its first input, and all that this depends on, once more than it is itself.
  for (int index = graph.size() - 1; index >= 0; --index) {
    const Node& node = graph.nodes[index];
    if (uses[index] == 0) continue;
    for (const int input : node.inputs) orders_[input] = std::max(orders_[input], orders_[index]);
    if (node.kind != NodeKind::kGradient) continue;
    orders_[node.inputs[0]] = std::max(orders_[node.inputs[0]], orders_[index] + 1);
    depends_on_target_[node.inputs[1]] = true;
  }

  for (int index = 0; index < graph.size(); ++index) {
    const Node& node = graph.nodes[index];
    const bool passes_gradients = is_float(node.type.dtype) || is_tuple(node);
    for (const int input : node.inputs) {
      if (passes_gradients && depends_on_target_[input]) depends_on_target_[index] = true;
    }
  }
}

}  // namespace lazuli
