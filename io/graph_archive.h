// The safetensors form of a graph, with the room that a checkpoint needs beside it.
#pragma once

#include <absl/status/statusor.h>

#include <string_view>

#include "lazuli/graph/parameters.h"
#include "lazuli/io/safetensors.h"

namespace lazuli {

struct GraphArchive {
  Arrays arrays;
  Metadata metadata;
};

/// The values that `parameters` has for those of `graph`.
absl::StatusOr<Arrays> values_of_parameters(const Graph& graph, const Parameters& parameters);

/// The document and the parameters' values.
absl::StatusOr<GraphArchive> archive_graph(const Graph& graph, const Parameters& parameters);

/// The graph in a parsed file, with its parameters starting from the file's values.
absl::StatusOr<Graph> graph_in(const Safetensors& file);

/// The values for a node of `type` that a file has under `name`.
absl::StatusOr<Array> values_in(const Safetensors& file, const std::string& name, const TensorType& type);

}  // namespace lazuli
