#include "lazuli/train/step/table_rows.h"

#include <algorithm>
#include <set>

#include "lazuli/graph/basic_operations.h"
#include "lazuli/ops/sparse/embedding.h"
#include "lazuli/ops/sparse/sparse_kernels.h"
#include "lazuli/ops/sparse/sparse_matmul.h"

namespace lazuli {

TableReads::TableReads(const TensorRef& objective) {
  const GraphData& graph = *GraphData::of(objective);
  const std::vector<bool> is_needed = graph.ancestors({GraphData::node_of(objective)});
  users_.resize(graph.size());
  for (int node = 0; node < graph.size(); ++node) {
    if (!is_needed[node]) continue;
    for (const int input : graph.nodes[node].inputs) users_[input].push_back(node);
  }
}

TensorRef TableReads::count_entries_of(const TensorRef& parameter) const {
  GraphData& graph = *GraphData::of(parameter);

  // Follow the parameter through the operations that keep its rows in their places.
  std::set<int> indices;
  std::set<int> tables = {GraphData::node_of(parameter)};
  for (const int table : tables) {  // A user comes after its input, so the loop reaches what it adds.
    for (const int user : users_[table]) {
      const Node& node = graph.nodes[user];
      const bool is_elementwise = node.operation != nullptr && (node.operation->is_elementwise || is_a<Identity>(node));
      const bool reads_rows =
          is_a<SparseMatmul, Embedding>(node) && node.inputs[1] == table && std::ranges::count(node.inputs, table) == 1;
      if (reads_rows) {
        indices.insert(node.inputs[0]);
      } else if (is_elementwise && node.type.shape == parameter.shape()) {
        tables.insert(user);
      } else {
        return {};
      }
    }
  }

  TensorRef total;
  for (const int node : indices) {
    const TensorRef counts = count_entries(graph.ref(node), parameter.shape()[0], widened(parameter.dtype()));
    total = total.valid() ? add_gradients(total, counts) : counts;
  }
  return total;
}

}  // namespace lazuli
