// Which rows of a table a batch names, for optimisers that leave the others alone.
#pragma once

#include <vector>

#include "lazuli/graph/graph_data.h"

namespace lazuli {

class TableReads {
 public:
  /// Looks at the nodes that `objective` depends on.
  explicit TableReads(const TensorRef& objective);

  /// Adds nodes that give, as [rows, 1], how many indices name each row of `parameter`. The result is not valid if the
  /// parameter is no table, because something else reads it too.
  TensorRef count_entries_of(const TensorRef& parameter) const;

 private:
  /// For each node, those that read it.
  std::vector<std::vector<int>> users_;
};

}  // namespace lazuli
