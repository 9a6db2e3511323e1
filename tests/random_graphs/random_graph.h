// Seeded graphs with awkward sizes, each with data, outputs and a loss. A seed gives the same graph everywhere.
#pragma once

#include <set>
#include <string>

#include "lazuli/tests/support/testing.h"

namespace lazuli::testing {

struct RandomGraph {
  Graph graph;
  Arrays data;
  /// For a graph with free dimensions, further data of other sizes.
  std::vector<Arrays> later_data;
  /// The type of the parameters, and of most inputs and outputs.
  DType dtype = DType::kF32;
  /// Names for what was drawn, such as "dilated" or "causal", so that a test can check that everything is.
  std::set<std::string> features;
};

/// Elementwise functions, views, indexing, matmuls and reductions, with shared nodes and batches of up to 600.
RandomGraph random_tensor_graph(uint64_t seed);

/// Sequences of free lengths, in all types.
RandomGraph random_sequence_graph(uint64_t seed);
/// Convolutions of every form, pools, batch normalisation and dropout.
RandomGraph random_convolutional_net(uint64_t seed);

/// Attention, layer and RMS normalisation, as single operations and decomposed into arithmetic.
RandomGraph random_transformer(uint64_t seed);

}  // namespace lazuli::testing
