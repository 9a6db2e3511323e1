// Finding the nodes of a graph that treat each row alike, such as each token of a sentence, however many there are.
#pragma once

#include <vector>

#include "lazuli/compiler/rewrite/computation.h"

namespace lazuli {

struct RowNodes {
  explicit RowNodes(const Computation& source);

  /// For each node, whether it is computed from parameters and constants alone, whatever the sizes are.
  std::vector<bool> is_constant;
  /// For each node, the sizes of the leading axes that number its rows, which end with its last free one. They are
  /// empty unless it belongs to a connected group of such nodes that has a layer of weights in it.
  std::vector<Sizes> rows;
};

}  // namespace lazuli
