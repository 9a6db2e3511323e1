#include "lazuli/compiler/passes/isolate_gradient_targets.h"

#include "lazuli/compiler/rewrite/graph_rewriter.h"
#include "lazuli/graph/basic_operations.h"

namespace lazuli {

absl::StatusOr<Computation> isolate_gradient_targets(const Computation& source, const CompileMode& /*mode*/) {
  const GraphData& graph = GraphData::of(source.graph);
  const std::vector<int> uses = source.count_uses();
  std::vector<bool> is_target(graph.size());
  for (int index = 0; index < graph.size(); ++index) {
    const Node& node = graph.nodes[index];
    if (uses[index] > 0 && node.kind == NodeKind::kGradient) is_target[node.inputs[1]] = true;
  }

  if (std::ranges::count(is_target, true) == 0) return source;
  GraphRewriter rewriter(source);
  return rewriter.run([&](const TensorRef& node) {
    const bool is_operation = GraphData::node_behind(node).kind == NodeKind::kOperation;
    return is_operation && is_target[rewriter.current_source_node()] ? identity(node) : TensorRef();
  });
}

}  // namespace lazuli
