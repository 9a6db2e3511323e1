// The one traversal that all graph passes share.
#pragma once

#include <absl/functional/function_ref.h>
#include <absl/status/statusor.h>

#include <vector>

#include "lazuli/compiler/rewrite/computation.h"

namespace lazuli {

/// Copies the live nodes of a computation into a new graph, in order, and lets a rule replace each of them. It never
/// changes the source and never recurses along it, so a pass takes linear time and works on graphs of any depth.
class GraphRewriter {
 public:
  /// A rule is given a node of the new graph, whose inputs have been rewritten already. It returns a replacement of
  /// the same type, which it builds with the ordinary operations, or TensorRef() to keep the node.
  using Rule = absl::FunctionRef<TensorRef(const TensorRef& node)>;

  /// `source` has to outlive this. A rewriter runs once.
  explicit GraphRewriter(const Computation& source);

  absl::StatusOr<Computation> run(Rule rule);
  /// The same, but each node that a builder adds for either rule goes through `rule_for_new_nodes`.
  absl::StatusOr<Computation> run(Rule rule, Rule rule_for_new_nodes);

  // The rest is for rules to call.

  /// Whether exactly one node or root uses `tensor`, so that replacing that user saves the work of computing it. It is
  /// false for the nodes within a replacement, whose uses are not counted.
  bool has_one_use(const TensorRef& tensor) const { return uses_of(tensor) == 1; }
  int uses_of(const TensorRef& tensor) const;

  /// The node of the source that is being rewritten.
  int current_source_node() const { return current_; }
  /// What an earlier node of the source has become.
  TensorRef rewritten(int source_node) const { return target_.ref(rewritten_[source_node]); }

 private:
  TensorRef copy_current_node();
  TensorRef apply(Rule rule, const TensorRef& node);
  void count_uses_of(const TensorRef& result);

  const Computation& source_;
  std::vector<int> source_uses_;
  int current_ = kNoNode;
  std::vector<int> rewritten_;

  Graph graph_;
  GraphData& target_;
  std::vector<int> target_uses_;
};

/// Adds a node with the operation and the gradient rule of `node`, but with other inputs.
TensorRef with_inputs(const TensorRef& node, const std::vector<TensorRef>& inputs);

}  // namespace lazuli
