#include "lazuli/compiler/passes/remove_copies.h"

#include "lazuli/compiler/rewrite/graph_rewriter.h"
#include "lazuli/graph/basic_operations.h"

namespace lazuli {

absl::StatusOr<Computation> remove_copies(const Computation& source, const CompileMode& /*mode*/) {
  if (!source.contains<Copy>()) return source;

  return GraphRewriter(source).run([](const TensorRef& node) {
    return operation_as<Copy>(node) != nullptr && operation_as<EachRun>(node) == nullptr ? GraphData::input_of(node, 0)
                                                                                         : TensorRef();
  });
}

}  // namespace lazuli
