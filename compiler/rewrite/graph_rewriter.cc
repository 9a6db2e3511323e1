#include "lazuli/compiler/rewrite/graph_rewriter.h"

#include <absl/cleanup/cleanup.h>

#include <algorithm>

#include "lazuli/base/status.h"

namespace lazuli {

GraphRewriter::GraphRewriter(const Computation& source)
    : source_(source),
      source_uses_(source.count_uses()),
      rewritten_(source_uses_.size(), kNoNode),
      target_(GraphData::of(graph_)) {
  target_.nodes.reserve(source_uses_.size());
}

absl::StatusOr<Computation> GraphRewriter::run(Rule rule) {
  return run(rule, [](const TensorRef& /*node*/) { return TensorRef(); });
}

absl::StatusOr<Computation> GraphRewriter::run(Rule rule, Rule rule_for_new_nodes) {
  target_.on_new_node = [&](const TensorRef& added) { return apply(rule_for_new_nodes, added); };
  const absl::Cleanup stop_watching = [this] { target_.on_new_node = nullptr; };

  const GraphData& from = GraphData::of(source_.graph);
  for (current_ = 0; current_ < from.size(); ++current_) {
    if (source_uses_[current_] == 0) continue;
    LZ_RETURN_IF_ERROR(target_.check_size());

    target_.subject_of_new_nodes = from.subject_of(current_);
    const TensorRef result = apply(rule, copy_current_node());
    if (!target_.failure.ok()) return within(kind_name(from.nodes[current_]), target_.failure);
    rewritten_[current_] = GraphData::node_of(result);
    count_uses_of(result);
  }

  Computation result = {graph_};
  for (const int root : source_.roots) result.roots.push_back(rewritten_[root]);
  return result;
}

int GraphRewriter::uses_of(const TensorRef& tensor) const {
  const int node = GraphData::node_of(tensor);
  return node < std::ssize(target_uses_) ? target_uses_[node] : 0;
}

TensorRef GraphRewriter::copy_current_node() {
  Node node = GraphData::of(source_.graph).nodes[current_];
  for (int& input : node.inputs) input = rewritten_[input];
  return target_.append(std::move(node));
}

TensorRef GraphRewriter::apply(Rule rule, const TensorRef& node) {
  TensorRef replacement = rule(node);
  if (!target_.failure.ok()) return target_.ref(kNoNode);
  if (!replacement.valid()) return node;
  if (replacement.type() != node.type()) {
    const absl::Status mismatch = error(absl::StatusCode::kInternal, "a rule gave %s for %s",
                                        replacement.type().to_string(), node.type().to_string());
    return target_.fail("the compiler", mismatch, {});
  }

  // The replacement takes over the name, for listings and messages, unless it only wraps the node.
  Node& successor = target_.nodes[GraphData::node_of(replacement)];
  const bool wraps_node = std::ranges::count(successor.inputs, GraphData::node_of(node)) > 0;
  if (successor.name.empty() && !wraps_node) successor.name = node.name();
  return replacement;
}

/// A rule may return an older node, which then has the uses of both.
void GraphRewriter::count_uses_of(const TensorRef& result) {
  target_uses_.resize(target_.size());
  target_uses_[GraphData::node_of(result)] += source_uses_[current_];
}

TensorRef with_inputs(const TensorRef& node, const std::vector<TensorRef>& inputs) {
  return add_node(*GraphData::node_behind(node).operation, std::vector<Arg>(inputs.begin(), inputs.end()));
}

}  // namespace lazuli
