#include "lazuli/compiler/passes/eliminate_common_subexpressions.h"

#include <absl/hash/hash.h>

#include <unordered_set>

#include "lazuli/compiler/rewrite/graph_rewriter.h"

namespace lazuli {
namespace {

struct ExpressionHash {
  size_t operator()(const TensorRef& tensor) const {
    const Node& node = GraphData::node_behind(tensor);
    const DeviceOperation& operation = *primitive_of(node);
    const size_t attributes = operation.attributes() ? hash_of(*operation.attributes()) : 0;
    return absl::HashOf(operation.name(), attributes, node.inputs);
  }
};

struct SameExpression {
  bool operator()(const TensorRef& left, const TensorRef& right) const {
    const Node& a = GraphData::node_behind(left);
    const Node& b = GraphData::node_behind(right);
    return a.inputs == b.inputs && a.type == b.type && primitive_of(a)->equals(*primitive_of(b));
  }
};

}  // namespace

absl::StatusOr<Computation> eliminate_common_subexpressions(const Computation& source, const CompileMode& /*mode*/) {
  std::unordered_set<TensorRef, ExpressionHash, SameExpression> known;
  return GraphRewriter(source).run([&](const TensorRef& node) {
    if (primitive_of(GraphData::node_behind(node)) == nullptr) return TensorRef();
    const auto [first, is_new] = known.insert(node);
    return is_new ? TensorRef() : *first;
  });
}

}  // namespace lazuli
