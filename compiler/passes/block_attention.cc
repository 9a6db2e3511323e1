#include "lazuli/compiler/passes/block_attention.h"

#include <algorithm>
#include <map>
#include <set>

#include "lazuli/compiler/passes/query_blocks.h"
#include "lazuli/compiler/rewrite/operation_patterns.h"
#include "lazuli/device/tensor/shape_rules.h"
#include "lazuli/ops/linear/matmul.h"
#include "lazuli/ops/reduction/softmax.h"
#include "lazuli/ops/shape/concat.h"

namespace lazuli {
namespace {

/// The search stops after this many nodes, which keeps the pass linear.
constexpr size_t kMaxScoreNodes = 16;

/// Whether each row of the node's result needs only that row of its inputs.
bool works_row_by_row(const Node& node) {
  const auto* const formula = operation_as<FormulaOperation>(node);
  if (formula == nullptr || node.inputs.empty()) return false;
  const Shape& shape = node.type.shape;
  return from_front(formula->row_axis().value_or(-1), shape) == shape.rank() - 1;
}

/// The nodes from the matmul of queries and keys up to `weights`, which all have the shape of the scores. The set is
/// empty unless they include such a matmul and exactly one softmax.
std::set<int> find_score_nodes(const TensorRef& weights) {
  const GraphData& graph = *GraphData::of(weights);
  std::set<int> found;
  int matmuls = 0;
  int softmaxes = 0;

  std::vector<int> unvisited = {GraphData::node_of(weights)};
  while (!unvisited.empty() && found.size() < kMaxScoreNodes) {
    const int index = unvisited.back();
    unvisited.pop_back();
    const Node& node = graph.nodes[index];
    if (node.type.shape != weights.shape() || found.contains(index)) continue;

    if (is_a<Matmul>(node)) {
      found.insert(index);
      ++matmuls;
    } else if (works_row_by_row(node)) {
      found.insert(index);
      if (is_a<Softmax>(node)) ++softmaxes;
      unvisited.insert(unvisited.end(), node.inputs.begin(), node.inputs.end());
    }
  }
  return matmuls > 0 && softmaxes == 1 ? found : std::set<int>();
}

/// Repeats `score_nodes` for the queries [start, stop), and returns the last of them, which is that block's weights.
TensorRef weights_of_block(GraphData& graph, const std::set<int>& score_nodes, int64_t start, int64_t stop) {
  std::map<int, TensorRef> blocks;
  for (const int index : score_nodes) {
    const TensorRef node = graph.ref(index);
    std::vector<TensorRef> inputs = inputs_of(node);

    // A matmul's second input is the keys, and every block meets all of those.
    const size_t inputs_with_queries = operation_as<Matmul>(node) != nullptr ? 1 : inputs.size();
    for (TensorRef& input : std::span(inputs).first(inputs_with_queries)) {
      const auto block = blocks.find(GraphData::node_of(input));
      input = block != blocks.end() ? block->second : block_of(input, -2, start, stop);
    }
    blocks[index] = with_inputs(node, inputs);
  }
  return blocks.rbegin()->second;
}

TensorRef weigh_in_blocks(const TensorRef& weights, const TensorRef& values, const CompileMode& mode) {
  const int64_t queries = weights.shape()[-2];
  const int64_t block_size = query_block_size(mode, queries, /*keys=*/weights.shape()[-1], /*causal=*/false);
  if (block_size == queries) return {};
  const std::set<int> score_nodes = find_score_nodes(weights);
  if (score_nodes.empty()) return {};

  std::vector<TensorRef> blocks;
  for (int64_t start = 0; start < queries; start += block_size) {
    const int64_t stop = std::min(start + block_size, queries);
    blocks.push_back(matmul(weights_of_block(*GraphData::of(weights), score_nodes, start, stop), values));
  }
  return concat(blocks, -2);
}

}  // namespace

absl::StatusOr<Computation> block_attention(const Computation& source, const CompileMode& mode) {
  if (!source.contains<Softmax>()) return source;

  GraphRewriter rewriter(source);
  const m::Variable weights;
  const m::Variable values;
  const m::Pattern weighing = m::matmul(m::used_once(rewriter, weights), values);

  return rewriter.run([&](const TensorRef& node) {
    const std::optional<m::Match> found = weighing.match(node);
    return found ? weigh_in_blocks((*found)[weights], (*found)[values], mode) : TensorRef();
  });
}

}  // namespace lazuli
