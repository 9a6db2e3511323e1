// Evaluates a graph as an engine does, in the integers of its export. docs/chess-nets.md has the rules.
#pragma once

#include <map>

#include "lazuli/chess/nets/engine_files.h"
#include "lazuli/chess/nets/fixed_point.h"
#include "lazuli/graph/introspection.h"

namespace lazuli::chess {

/// An Unimplemented error means that the graph has no form in integers.
class IntegerNet {
 public:
  /// `exported` is the export of `layout`, and `output` names the tensor that is the score.
  static absl::StatusOr<IntegerNet> create(const Graph& graph, const std::vector<ExportedTensor>& layout,
                                           const Export& exported, const std::string& output);

  /// The output times `eval_scale`, rounded towards zero, for one row of `inputs`.
  absl::StatusOr<int64_t> score(const Arrays& inputs, int64_t row, double eval_scale) const;

 private:
  /// The values of the nodes so far, by their indices.
  using Values = std::vector<FixedPoint>;

  absl::Status plan_steps(int output);
  absl::Status check_operands(const NodeInfo& node) const;
  absl::Status in_node(int index, const absl::Status& status) const;

  absl::StatusOr<FixedPoint> compute(const NodeInfo& node, const Values& values) const;
  absl::StatusOr<FixedPoint> compute_arithmetic(const NodeInfo& node, const Values& values) const;
  absl::Status check_accumulators(const NodeInfo& node, const Values& values) const;
  /// The value of a node that is a constant.
  std::optional<double> constant_at(int index) const;

  std::vector<NodeInfo> nodes_;
  /// The exported tensors, by the nodes that have their values.
  std::map<int, std::shared_ptr<const FixedPointWeights>> weights_;
  /// For each node, whether an engine holds it in 16 bits: tensors that are exported in 8 or 16, and sums of their
  /// rows.
  std::vector<bool> is_narrow_;
  /// The nodes to compute, in order. The last is the output.
  std::vector<int> steps_;
};

}  // namespace lazuli::chess
