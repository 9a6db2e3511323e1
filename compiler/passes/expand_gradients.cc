#include "lazuli/compiler/passes/expand_gradients.h"

#include <map>
#include <unordered_map>

#include "lazuli/compiler/passes/decompose_attention.h"
#include "lazuli/compiler/passes/decompose_composites.h"
#include "lazuli/compiler/rewrite/graph_rewriter.h"
#include "lazuli/graph/autodiff.h"
#include "lazuli/graph/basic_operations.h"

namespace lazuli {
namespace {

class GradientExpansion {
 public:
  GradientExpansion(const Computation& source, const CompileMode& mode)
      : source_(GraphData::of(source.graph)), mode_(mode), rewriter_(source) {
    const std::vector<int> uses = source.count_uses();
    for (int index = 0; index < source_.size(); ++index) {
      const Node& node = source_.nodes[index];
      if (uses[index] == 0 || node.kind != NodeKind::kGradient) continue;
      const int y = node.inputs[0];
      const int x = node.inputs[1];
      if (x <= y) targets_in_source_[y].push_back(x);
    }
  }

  absl::StatusOr<Computation> run() {
    return rewriter_.run([this](const TensorRef& node) { return expand_if_gradient(node); },
                         [this](const TensorRef& node) { return expand_new_node(node); });
  }

 private:
  /// A user's gradient rule may build anything, also what earlier passes would have decomposed.
  TensorRef expand_new_node(const TensorRef& node) {
    if (GraphData::node_behind(node).kind == NodeKind::kGradient) return expand_if_gradient(node);
    const TensorRef decomposed = decompose_if_composite(node, mode_);
    return decomposed.valid() ? decomposed : decompose_if_attention(node);
  }

  TensorRef expand_if_gradient(const TensorRef& node) {
    if (GraphData::node_behind(node).kind != NodeKind::kGradient) return {};
    GraphData& graph = *GraphData::of(node);
    const int y = GraphData::node_behind(node).inputs[0];
    const int x = GraphData::node_behind(node).inputs[1];
    if (!gradients_.contains({y, x})) sweep(graph, y, x);

    // Each gradient is a node of its own, so that a later gradient can tell it from another tensor with equal values.
    const TensorRef found = gradients_[{y, x}];
    return found.valid() ? identity(found) : add_constant(graph, 0, node.type());
  }

  /// Differentiates `y` by `x`, and by all that later gradient nodes will ask for.
  void sweep(GraphData& graph, int y, int x) {
    std::vector<int> targets = {x};
    const int y_in_source = source_.nodes[rewriter_.current_source_node()].inputs[0];
    for (const int target : targets_in_source_[y_in_source]) {
      targets.push_back(GraphData::node_of(rewriter_.rewritten(target)));
    }

    absl::StatusOr<std::map<int, TensorRef>> found = add_backward_sweep(graph, y, targets);
    if (!found.ok()) {
      graph.failure = found.status();
      return;
    }
    for (const int target : targets) gradients_[{y, target}] = (*found)[target];
  }

  const GraphData& source_;
  const CompileMode& mode_;
  GraphRewriter rewriter_;
  /// For each differentiated node of the source, the earlier nodes that it is differentiated by.
  std::unordered_map<int, std::vector<int>> targets_in_source_;
  /// By the new graph's y and x. A gradient is not valid if y does not depend on x.
  std::map<std::pair<int, int>, TensorRef> gradients_;
};

}  // namespace

absl::StatusOr<Computation> expand_gradients(const Computation& source, const CompileMode& mode) {
  const auto is_gradient = [](const Node& node) { return node.kind == NodeKind::kGradient; };
  if (std::ranges::none_of(GraphData::of(source.graph).nodes, is_gradient)) return source;

  return GradientExpansion(source, mode).run();
}

}  // namespace lazuli
