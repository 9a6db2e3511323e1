// Graph files: the JSON document alone, a safetensors file with the document and the parameters' values, or an ONNX
// model.
#pragma once

#include <absl/status/statusor.h>

#include <filesystem>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "lazuli/compiler/parameters.h"
#include "lazuli/graph/graph.h"

namespace lazuli {

/// Sizes for dimensions that would otherwise stay free. An ONNX model's first symbolic dimension becomes the batch.
struct LoadOptions {
  /// Sizes by the dimension's name. In an ONNX model, a dimension without a name is called INPUT:AXIS.
  std::map<std::string, int64_t> dims;
  /// For an ONNX model: the shapes of the data, by input. They fix the sizes that `dims` leaves open, other than the
  /// batch. kBatch in a shape gives no size.
  std::map<std::string, Shape> shapes;
  /// If this is set, `shapes` fix sizes only if the model cannot be imported with those left free.
  bool shapes_are_examples = false;
};

/// Reads any form, or a checkpoint. Parameters start from the values in the file, if it has any. FailedPrecondition
/// means that `options` lacks a size. A file of 16 MiB or more is mapped: while its weights are in use it may be
/// removed or renamed over, but not written to.
absl::StatusOr<Graph> load_graph(const std::filesystem::path& path, const LoadOptions& options = {});
/// The same from memory, such as a file embedded in a program.
absl::StatusOr<Graph> parse_graph(std::string_view bytes, const LoadOptions& options = {});

/// Writes the safetensors form with the current values of `parameters`, whole or not at all.
absl::Status save_graph(const std::filesystem::path& path, const Graph& graph, const Parameters& parameters);
/// Writes the JSON form. It has no place for values, so a graph whose parameters were given any is refused.
absl::Status save_graph(const std::filesystem::path& path, const Graph& graph);

/// Writes a copy of the ONNX model `original`, from which `graph` came, with the current values of `parameters`, whole
/// or not at all. Returns the parameters that the model has no place for, such as those of a new head.
absl::StatusOr<std::vector<std::string>> save_onnx(const std::filesystem::path& path,
                                                   const std::filesystem::path& original, const Graph& graph,
                                                   const Parameters& parameters);

/// Returns the safetensors form, in memory.
absl::StatusOr<std::string> serialize_graph(const Graph& graph, const Parameters& parameters);
/// Returns the JSON document, in which tensors without a name are given one.
absl::StatusOr<std::string> graph_document(const Graph& graph);

}  // namespace lazuli
