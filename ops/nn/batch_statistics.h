// What a trainer has to know about a batch normalisation in order to update its running statistics.
#pragma once

#include <vector>

#include "lazuli/graph/graph_data.h"

namespace lazuli {

struct BatchStatistics {
  /// The shape of the tensor that is normalised.
  Shape input;
  /// Its mean and its biased variance, for each channel.
  TensorRef mean;
  TensorRef variance;
  /// The parameters that each step updates: running = (1 - momentum) * running + momentum * the batch's statistic.
  TensorRef running_mean;
  TensorRef running_variance;
  double momentum = 0;
};

/// Lists, in order, the batch_norm nodes that `roots` depend on and that use the batch's statistics in training.
std::vector<int> batch_normalizations(const GraphData& graph, const std::vector<int>& roots);

/// Adds nodes for the statistics of one such batch_norm node. CSE later merges them with the normalisation's own.
BatchStatistics add_batch_statistics(const TensorRef& normalized);

}  // namespace lazuli
