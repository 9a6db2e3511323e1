#include "lazuli/ops/nn/spelt_out_attention.h"

#include <map>
#include <set>
#include <vector>

#include "lazuli/device/tensor/shape_rules.h"
#include "lazuli/ops/linear/matmul.h"
#include "lazuli/ops/nn/query_blocks.h"
#include "lazuli/ops/reduction/softmax.h"
#include "lazuli/ops/shape/concat.h"

namespace lazuli {
namespace {

constexpr size_t kMaxSteps = 16;

bool is_within_rows(const Node& node) {
  const auto* const formula = lowered_as<FormulaOperation>(node);
  const Shape& shape = node.type.shape;
  return formula != nullptr && !node.operation->is_custom && !node.inputs.empty() &&
         from_front(formula->row_axis().value_or(-1), shape) == shape.rank() - 1;
}

/// The nodes from the product of queries and keys to `weights`, in order. None if it is no attention.
std::set<int> steps_behind(const GraphData& graph, int weights) {
  std::set<int> steps;
  int products = 0;
  int softmaxes = 0;
  for (std::vector<int> open = {weights}; !open.empty() && steps.size() < kMaxSteps;) {
    const int index = open.back();
    open.pop_back();
    const Node& node = graph.nodes[index];
    const bool is_product = is_operation(node, "matmul");
    if (node.type.shape != graph.nodes[weights].type.shape || !(is_product || is_within_rows(node))) continue;
    if (!steps.insert(index).second) continue;
    softmaxes += lowered_as<Softmax>(node) != nullptr ? 1 : 0;
    if (!is_product) {
      open.insert(open.end(), node.inputs.begin(), node.inputs.end());
      continue;
    }
    ++products;
    const Node& queries = graph.nodes[node.inputs[0]];
    if (const auto* const block = lowered_as<Slice>(queries); block != nullptr && block->axis() == -2) return {};
  }
  return products > 0 && softmaxes == 1 ? steps : std::set<int>();
}

}  // namespace

TensorRef recognize_attention(const Rewrite& in) {
  const Shape scores = in[0].shape();
  const int64_t queries = scores[scores.rank() - 2];
  const int64_t size = query_block_size(in.context.mode(), queries, last_size(scores), /*causal=*/false);
  if (size == queries || in.context.is_shared(in[0])) return {};
  GraphData& graph = *GraphData::of(in[0]);
  const std::set<int> steps = steps_behind(graph, GraphData::node_of(in[0]));
  if (steps.empty()) return {};

  std::vector<TensorRef> blocks;
  for (int64_t start = 0; start < queries; start += size) {
    std::map<int, TensorRef> rows;
    for (const int index : steps) {
      const Node node = graph.nodes[index];
      std::vector<Arg> inputs;
      for (const int input : node.inputs) {
        if (is_operation(node, "matmul") && !inputs.empty()) {
          inputs.emplace_back(graph.ref(input));  // Every block meets all keys.
        } else {
          inputs.emplace_back(steps.contains(input)
                                  ? rows[input]
                                  : part_of(graph.ref(input), 2, start, std::min(start + size, queries)));
        }
      }
      rows[index] = add_node(*node.operation, inputs);
    }
    blocks.push_back(matmul(rows[GraphData::node_of(in[0])], in[1]));
  }
  return concat(blocks, -2);
}

}  // namespace lazuli
