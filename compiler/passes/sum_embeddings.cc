#include "lazuli/compiler/passes/sum_embeddings.h"

#include "lazuli/compiler/rewrite/operation_patterns.h"
#include "lazuli/device/tensor/shape_rules.h"
#include "lazuli/ops/elementwise/binary.h"
#include "lazuli/ops/reduction/reduce.h"
#include "lazuli/ops/shape/reshape.h"
#include "lazuli/ops/sparse/embedding.h"
#include "lazuli/ops/sparse/sparse_matmul.h"

namespace lazuli {

absl::StatusOr<Computation> sum_embeddings(const Computation& source, const CompileMode& /*mode*/) {
  if (!source.contains<Embedding>()) return source;

  GraphRewriter rewriter(source);
  const m::Variable indices;
  const m::Variable table;
  const m::Pattern bag = m::operation<Reduce>({m::used_once(rewriter, m::operation<Embedding>({indices, table}))});

  return rewriter.run([&](const TensorRef& node) {
    const std::optional<m::Match> found = bag.match(node);
    if (!found || (*found)[indices].shape().rank() != 2 || !is_float(node.dtype())) return TensorRef();
    const Reduce& reduce = *operation_as<Reduce>(node);
    const Shape rows = GraphData::input_of(node, 0).shape();
    const bool reduces_slots = reduce.axes().size() == 1 && from_front(reduce.axes()[0], rows) == 1;
    if (!reduces_slots || reduce.kind() == ReduceKind::kMax) return TensorRef();

    const TensorRef sums = sparse_matmul((*found)[indices], (*found)[table]);
    return reshape(reduce.kind() == ReduceKind::kMean ? sums / static_cast<double>(rows[1]) : sums, node.shape());
  });
}

}  // namespace lazuli
