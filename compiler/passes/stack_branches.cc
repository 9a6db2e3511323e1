#include "lazuli/compiler/passes/stack_branches.h"

#include <algorithm>
#include <map>

#include "lazuli/compiler/rewrite/graph_rewriter.h"
#include "lazuli/device/tensor/shape_rules.h"
#include "lazuli/graph/basic_operations.h"
#include "lazuli/ops/elementwise/pairwise_mul.h"
#include "lazuli/ops/shape/concat.h"
#include "lazuli/ops/shape/reshape.h"
#include "lazuli/ops/sparse/sparse_kernels.h"
#include "lazuli/ops/sparse/sparse_matmul.h"

namespace lazuli {
namespace {

/// The nodes that stand at the same place in each branch.
using Siblings = std::vector<TensorRef>;

/// Bounds the recursion, and the time for each concat.
constexpr int kMaxBranchNodes = 64;

Siblings inputs_at(const Siblings& siblings, int which) {
  Siblings inputs;
  for (const TensorRef& node : siblings) inputs.push_back(GraphData::input_of(node, which));
  return inputs;
}

bool have_one_type(const Siblings& siblings) {
  return std::ranges::all_of(siblings, [&](const TensorRef& node) { return node.type() == siblings[0].type(); });
}

/// Whether they apply the same built-in operation, to as many inputs.
bool have_one_operation(const Siblings& siblings) {
  const Node& first = GraphData::node_behind(siblings[0]);
  return std::ranges::all_of(siblings, [&](const TensorRef& sibling) {
    const Node& node = GraphData::node_behind(sibling);
    const auto* const operation = operation_as<DeviceOperation>(node);
    return operation != nullptr && operation->equals(*primitive_of(first)) && node.inputs.size() == first.inputs.size();
  });
}

bool are_one_node(const Siblings& siblings) {
  const auto is_first = [&](const TensorRef& node) {
    return GraphData::node_of(node) == GraphData::node_of(siblings[0]);
  };
  return std::ranges::all_of(siblings, is_first);
}

/// Builds the stacked form of the branches of one concat. What it builds before it gives up is never used.
class BranchStacker {
 public:
  /// [batch, branches, width] for siblings of [batch, width], or the operand that they share. It is not valid if the
  /// branches differ.
  TensorRef stack(const Siblings& siblings) {
    if (!have_one_type(siblings)) return {};
    if (!siblings[0].shape().batched()) {
      const bool are_equal_constants =
          constant_value(GraphData::node_behind(siblings[0])) && have_one_operation(siblings);
      return are_one_node(siblings) || are_equal_constants ? siblings[0] : TensorRef();
    }

    std::vector<int> nodes;
    for (const TensorRef& sibling : siblings) nodes.push_back(GraphData::node_of(sibling));
    Visit& visit = visits_[nodes];
    if (visit.uses++ == 0 && visits_.size() <= kMaxBranchNodes) visit.stacked = stack_operation(siblings);
    return visit.stacked;
  }

  /// Whether the nodes that have been stacked have no other users, for which they would have to stay.
  bool replaces_all_uses(const GraphRewriter& rewriter, GraphData& graph) const {
    return std::ranges::all_of(visits_, [&](const auto& entry) {
      return std::ranges::all_of(entry.first,
                                 [&](int node) { return rewriter.uses_of(graph.ref(node)) == entry.second.uses; });
    });
  }

 private:
  struct Visit {
    TensorRef stacked;
    int uses = 0;
  };

  TensorRef stack_operation(const Siblings& siblings) {
    const TensorRef& first = siblings[0];
    if (first.shape().rank() != 2 || !have_one_operation(siblings)) return {};
    if (operation_as<SparseMatmul>(first) != nullptr) return stack_products(siblings);

    const Node node = GraphData::node_behind(first);  // This is a copy, because the graph grows below.
    const auto* const cut = operation_as<Slice>(node);
    if (!node.operation->is_elementwise && !is_a<PairwiseMul, Slice>(node)) return {};

    std::vector<TensorRef> inputs;
    for (int which = 0; which < std::ssize(node.inputs); ++which) {
      inputs.push_back(stack(inputs_at(siblings, which)));
      if (!inputs.back().valid()) return {};
    }
    // The batch cannot be sliced, so the slice is of the last axis.
    return cut != nullptr ? slice(inputs[0], -1, cut->start(), cut->stop()) : with_inputs(first, inputs);
  }

  static TensorRef stack_products(const Siblings& products) {
    const Siblings indices = inputs_at(products, 0);
    const Siblings tables = inputs_at(products, 1);
    if (!have_one_type(indices) || !are_one_node(tables)) return {};
    const bool has_values = inputs_of(products[0]).size() > 2;
    return stacked_sparse_matmul(indices, tables[0], has_values ? inputs_at(products, 2) : Siblings());
  }

  std::map<std::vector<int>, Visit> visits_;
};

}  // namespace

absl::StatusOr<Computation> stack_branches(const Computation& source, const CompileMode& /*mode*/) {
  if (!source.contains<Concat>()) return source;

  GraphRewriter rewriter(source);
  return rewriter.run([&](const TensorRef& node) {
    if (operation_as<Concat>(node) == nullptr || !node.shape().batched()) return TensorRef();
    const Siblings parts = inputs_of(node);
    if (parts.size() < 2) return TensorRef();

    BranchStacker stacker;
    const TensorRef stacked = stacker.stack(parts);
    if (!stacked.valid() || !stacker.replaces_all_uses(rewriter, *GraphData::of(node))) return TensorRef();
    return reshape(stacked, node.shape());
  });
}

}  // namespace lazuli
