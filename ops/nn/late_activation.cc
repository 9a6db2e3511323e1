#include "lazuli/ops/nn/late_activation.h"

#include <string>

namespace lazuli {

TensorRef activate_after_pool(const Rewriting& context, const TensorRef& activated,
                              absl::FunctionRef<TensorRef(const TensorRef&)> pool) {
  if (!activated.valid() || context.is_shared(activated)) return {};
  const Node node = GraphData::node_behind(activated);
  if (!is_operation(node, "relu") && !is_operation(node, "crelu") && !is_operation(node, "clamp")) return {};
  return add_node(*node.operation, {pool(GraphData::of(activated)->ref(node.inputs[0]))});
}

}  // namespace lazuli
