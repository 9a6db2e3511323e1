// The safetensors form of a graph, in the pieces from which checkpoints are made too.
#pragma once

#include <absl/status/statusor.h>

#include <string_view>

#include "lazuli/compiler/parameters.h"
#include "lazuli/io/arrays/safetensors.h"
#include "lazuli/io/graph_file.h"

namespace lazuli {

/// The key of the metadata that holds the graph document.
inline constexpr const char* kDocumentKey = "lazuli.graph";

/// The values that `parameters` has for those of `graph`.
absl::StatusOr<Arrays> values_of_parameters(const Graph& graph, const Parameters& parameters);

/// The document and the parameters. Their values are read when the contents are written, so the caller holds the
/// parameters' lock for reading by then.
absl::StatusOr<SafetensorsContents> archive_graph(const Graph& graph, const Parameters& parameters);

/// The graph that a file's metadata describes, without the file's values.
absl::StatusOr<Graph> document_in(const Metadata& metadata, const LoadOptions& options = {});
/// The graph in a parsed file, with its parameters starting from the file's values.
absl::StatusOr<Graph> graph_in(const Safetensors& file, const LoadOptions& options = {});

}  // namespace lazuli
