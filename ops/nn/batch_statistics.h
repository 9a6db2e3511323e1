// What a trainer has to know of batch normalisation to move its running statistics on.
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
  /// Parameters, which a step moves by this share of the way.
  TensorRef running_mean;
  TensorRef running_variance;
  double momentum = 0;
};

/// The nodes behind `roots` that normalise by the batch's statistics in training, in order.
std::vector<int> batch_normalizations(const GraphData& graph, const std::vector<int>& roots);

/// Adds nodes for the statistics of one of those. The compiler merges them with the normalisation's own.
BatchStatistics add_batch_statistics(const TensorRef& normalized);

}  // namespace lazuli
