// How the nodes of a graph depend on its free dimensions.
#pragma once

#include <absl/container/inlined_vector.h>

#include "lazuli/graph/graph_data.h"

namespace lazuli {

using Dims = absl::InlinedVector<Dim, 4>;

/// Adds the free dimensions that occur in `attributes`, or in the node's type and attributes, unless `found` has them.
void add_dims_to(Dims& found, const Attributes& attributes);
void add_dims_to(Dims& found, const Node& node);

/// The nodes that measure the free dimensions in the node's attributes.
absl::InlinedVector<int, 4> measurements_in(const GraphData& graph, const Node& node);

/// Fails if an attribute has a free dimension that no input has.
absl::Status check_dims_exist(const GraphData& graph, const Attributes& attributes);

/// Kernels serve every batch size only while the samples lie along the first axis, and stay apart. This says whether
/// the node goes beyond that, so that it has to be compiled for each batch size, as it is for any other free dimension.
bool needs_batch_size(const Node& node);

}  // namespace lazuli
