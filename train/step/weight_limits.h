// The bounds that a step keeps weights in, beside their own clamps: those that follow from the types of the graph's
// export, and clamps on a weight plus its factoriser.
#pragma once

#include <absl/status/statusor.h>

#include <map>
#include <string>
#include <vector>

#include "lazuli/graph/graph_data.h"
#include "lazuli/train/step/trained_parameters.h"

namespace lazuli {

/// Keeps `weight` plus the sum of `other_terms` from `low` to `high`, by changing only the weight. Nodes are given by
/// their indices.
struct WeightLimit {
  int weight = kNoNode;
  std::vector<int> other_terms;
  double low = 0;
  double high = 0;
};

/// Whether `settings` is a clamp on a tensor that is computed, such as a sum, and not on parameters.
bool clamps_computed_tensor(const GraphData& graph, const ParameterSettings& settings);

/// It is an error if a tensor that needs a limit is computed from trained parameters in a way that allows none.
absl::StatusOr<std::vector<WeightLimit>> find_weight_limits(const GraphData& graph, const TrainerOptions& options,
                                                            const std::vector<TrainedParameter>& trained);

/// Applies a limit that has other terms. `next` has the next value of each trained parameter, by its node.
void limit_sum(const WeightLimit& limit, std::map<int, TensorRef>& next);

}  // namespace lazuli
