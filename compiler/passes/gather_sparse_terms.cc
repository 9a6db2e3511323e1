#include "lazuli/compiler/passes/gather_sparse_terms.h"

#include <unordered_set>

#include "lazuli/compiler/rewrite/graph_rewriter.h"
#include "lazuli/compiler/rewrite/operation_patterns.h"
#include "lazuli/ops/elementwise/binary.h"
#include "lazuli/ops/sparse/sparse_matmul.h"

namespace lazuli {
namespace {

/// Bounds the time for each sum.
constexpr int kMaxSumTerms = 16;

class SparseTermGathering {
 public:
  explicit SparseTermGathering(const Computation& source) : rewriter_(source) {}

  absl::StatusOr<Computation> run() {
    return rewriter_.run([this](const TensorRef& node) { return reorder_if_sum(node); });
  }

 private:
  struct Terms {
    std::vector<TensorRef> sparse;
    std::vector<TensorRef> others;
    int additions = 0;
  };

  TensorRef reorder_if_sum(const TensorRef& node) {
    if (!is_addition(GraphData::node_behind(node)) || node.shape().rank() != 2) return {};
    Terms terms;
    collect_terms(node, terms);
    if (terms.sparse.size() < 2) return {};

    // The SpMMs are built anew, so that nothing but their sums stands between them.
    TensorRef sum;
    for (const TensorRef& product : terms.sparse) {
      const TensorRef moved = inner(with_inputs(product, inputs_of(product)));
      sum = sum.valid() ? inner(sum) + moved : moved;
    }
    for (const TensorRef& term : terms.others) sum = inner(sum) + term;
    return sum;
  }

  void collect_terms(const TensorRef& sum, Terms& terms) const {
    ++terms.additions;
    for (const TensorRef& term : inputs_of(sum)) {
      const bool serves_only_sum = rewriter_.has_one_use(term) || inner_nodes_.contains(GraphData::node_of(term));
      const bool can_move = serves_only_sum && term.type() == sum.type();
      if (can_move && is_addition(GraphData::node_behind(term)) && terms.additions < kMaxSumTerms) {
        collect_terms(term, terms);
      } else {
        (can_move && operation_as<SparseMatmul>(term) != nullptr ? terms.sparse : terms.others).push_back(term);
      }
    }
  }

  /// Notes that `node` is within a replacement, where it has one use that the rewriter does not count.
  TensorRef inner(const TensorRef& node) {
    inner_nodes_.insert(GraphData::node_of(node));
    return node;
  }

  GraphRewriter rewriter_;
  std::unordered_set<int> inner_nodes_;
};

}  // namespace

absl::StatusOr<Computation> gather_sparse_terms(const Computation& source, const CompileMode& /*mode*/) {
  if (!source.contains<SparseMatmul>()) return source;

  return SparseTermGathering(source).run();
}

}  // namespace lazuli
