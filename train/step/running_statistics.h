// Updating batch normalisation's running statistics in a training step.
#pragma once

#include <vector>

#include "lazuli/train/step/accumulation.h"

namespace lazuli {

/// For each batch normalisation that one of `roots` depends on, has `graph` move the running statistics towards those
/// of the whole batch: of all its parts, on all `ranks`.
void add_running_statistics(const Graph& graph, const std::vector<int>& roots, PartRole role, int ranks);

}  // namespace lazuli
