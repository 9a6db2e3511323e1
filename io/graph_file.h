// Graph files: the JSON document alone, or a safetensors file with the document and the parameters' values.
#pragma once

#include <absl/status/statusor.h>

#include <filesystem>
#include <string>
#include <string_view>

#include "lazuli/graph/graph.h"
#include "lazuli/graph/parameters.h"

namespace lazuli {

/// Reads either form, or a checkpoint. Parameters start from the values in the file, if it has any.
absl::StatusOr<Graph> load_graph(const std::filesystem::path& path);
/// The same from memory, such as a file embedded in a program.
absl::StatusOr<Graph> parse_graph(std::string_view bytes);

/// Writes the safetensors form with the current values of `parameters`, whole or not at all.
absl::Status save_graph(const std::filesystem::path& path, const Graph& graph, const Parameters& parameters);
/// Writes the JSON form. It has no place for values, so a graph whose parameters were given any is refused.
absl::Status save_graph(const std::filesystem::path& path, const Graph& graph);

/// The safetensors form, in memory.
absl::StatusOr<std::string> serialize_graph(const Graph& graph, const Parameters& parameters);
/// The JSON document. Tensors without a name get one.
absl::StatusOr<std::string> graph_document(const Graph& graph);

}  // namespace lazuli
