#include "lazuli/compiler/passes/decompose_composites.h"

#include "lazuli/compiler/rewrite/graph_rewriter.h"

namespace lazuli {
namespace {

Decomposition decomposition_of(const TensorRef& node, const CompileMode& mode) {
  return {.inputs = inputs_of(node), .type = node.type(), .name = node.name(), .training = mode.training};
}

}  // namespace

TensorRef decompose_if_composite(const TensorRef& node, const CompileMode& mode) {
  const auto* const composite = operation_as<Composite>(node);
  return composite != nullptr ? composite->decompose(decomposition_of(node, mode)) : TensorRef();
}

absl::StatusOr<Computation> decompose_composites(const Computation& source, const CompileMode& mode) {
  const auto rule = [&](const TensorRef& node) { return decompose_if_composite(node, mode); };
  return GraphRewriter(source).run(rule, /*rule_for_new_nodes=*/rule);
}

}  // namespace lazuli
