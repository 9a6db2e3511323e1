#include "lazuli/train/step/accumulation.h"

#include "lazuli/ops/ops.h"
#include "lazuli/train/step/step_values.h"

namespace lazuli {

TensorRef add_reserved_leaf(const Graph& graph, NodeKind kind, const std::string& name, const TensorType& type) {
  return GraphData::of(graph).append({.kind = kind, .type = type, .name = std::string(kReservedPrefix) + name});
}

TensorRef accumulate(PartRole role, const std::string& name, const TensorRef& own,
                     absl::FunctionRef<TensorRef(const TensorRef& before, const TensorRef& own)> combine) {
  if (role == PartRole::kOnly) return own;

  const Graph graph = own.graph();
  const NodeKind kind = role == PartRole::kEarlier ? NodeKind::kState : NodeKind::kInput;
  const TensorRef kept = add_reserved_leaf(graph, kind, name, own.type());

  const TensorRef before = where(StepValues::node(graph, StepValues::kHasEarlierParts, own.dtype()), kept, 0);
  TensorRef so_far = combine(before, own);
  if (role == PartRole::kEarlier) GraphData::commit(kept, so_far);
  return so_far;
}

}  // namespace lazuli
