#include "lazuli/io/graph_file.h"

#include <array>

#include "lazuli/device/samples.h"
#include "lazuli/device/status.h"
#include "lazuli/device/text.h"
#include "lazuli/graph/graph_data.h"
#include "lazuli/io/document.h"
#include "lazuli/io/files.h"
#include "lazuli/io/graph_archive.h"
#include "lazuli/io/onnx_module.h"

namespace lazuli {
namespace {

constexpr const char* kDocumentKey = "lazuli.graph";

absl::StatusOr<Graph> parse_any_form(std::string_view bytes, const std::filesystem::path& path,
                                     const LoadOptions& options) {
  LZ_RETURN_IF_ERROR(check_is_not_placeholder(bytes));
  const bool is_safetensors = looks_like_safetensors(bytes);
  if (!is_safetensors && (looks_like_onnx(bytes) || path.extension() == ".onnx"))
    return import_onnx({bytes, path}, options);
  if (!options.dims.empty())
    return invalid("it has no dimension %s: only ONNX models name theirs", quote(options.dims.begin()->first));
  if (!is_safetensors) return read_document(bytes);
  LZ_ASSIGN_OR_RETURN(const Safetensors file, parse_safetensors(bytes));
  return graph_in(file);
}

}  // namespace

absl::StatusOr<Arrays> values_of_parameters(const Graph& graph, const Parameters& parameters) {
  LZ_ASSIGN_OR_RETURN(const Arrays all, parameters.get_all());
  Arrays values;
  for (const TensorRef& parameter : graph.parameters()) {
    const auto found = all.find(parameter.name());
    if (found == all.end() || found->second.type() != parameter.type()) {
      return invalid("the parameters have no %s of %s", quote(parameter.name()), parameter.type().to_string());
    }
    values.insert(*found);
  }
  return values;
}

absl::StatusOr<GraphArchive> archive_graph(const Graph& graph, const Parameters& parameters) {
  GraphArchive archive;
  LZ_ASSIGN_OR_RETURN(archive.metadata[kDocumentKey], graph_document(graph));
  LZ_ASSIGN_OR_RETURN(archive.arrays, values_of_parameters(graph, parameters));
  return archive;
}

absl::StatusOr<Array> values_in(const Safetensors& file, const std::string& name, const TensorType& type) {
  const auto found = file.tensors.find(name);
  if (found == file.tensors.end()) return invalid("the file has no tensor %s", quote(name));
  LZ_ASSIGN_OR_RETURN(Array values, within("tensor " + quote(name), convert(found->second, type.dtype)));
  LZ_RETURN_IF_ERROR(within("tensor " + quote(name), count_samples(type, values.type()).status()));
  return values;
}

absl::StatusOr<Graph> graph_in(const Safetensors& file) {
  const auto document = file.metadata.find(kDocumentKey);
  if (document == file.metadata.end())
    return invalid("it holds tensors but no graph: the metadata has no key %s", kDocumentKey);
  LZ_ASSIGN_OR_RETURN(Graph graph, read_document(document->second));
  for (Node& node : GraphData::of(graph).nodes) {
    if (node.kind != NodeKind::kParameter) continue;
    LZ_ASSIGN_OR_RETURN(Array values, values_in(file, node.name, node.type));
    node.initial_values = std::make_shared<Array>(std::move(values));
  }
  return graph;
}

absl::StatusOr<Graph> parse_graph(std::string_view bytes, const LoadOptions& options) {
  return parse_any_form(bytes, {}, options);
}

absl::StatusOr<Graph> load_graph(const std::filesystem::path& path, const LoadOptions& options) {
  LZ_ASSIGN_OR_RETURN(const std::string bytes, read_file(path));
  return within(path.string(), parse_any_form(bytes, path, options));
}

absl::StatusOr<std::string> serialize_graph(const Graph& graph, const Parameters& parameters) {
  LZ_ASSIGN_OR_RETURN(const GraphArchive archive, archive_graph(graph, parameters));
  return serialize_safetensors(archive.arrays, archive.metadata);
}

absl::Status save_graph(const std::filesystem::path& path, const Graph& graph, const Parameters& parameters) {
  LZ_ASSIGN_OR_RETURN(const GraphArchive archive, archive_graph(graph, parameters));
  return write_safetensors(path, archive.arrays, archive.metadata);
}

absl::Status save_graph(const std::filesystem::path& path, const Graph& graph) {
  if (path.extension() == ".safetensors") return invalid("%s: the safetensors form needs Parameters", path.string());
  for (const Node& node : GraphData::of(graph).nodes) {
    if (node.initial_values == nullptr) continue;
    return invalid("%s: JSON would lose the values of parameter %s; save with Parameters, as safetensors",
                   path.string(), quote(node.name));
  }
  LZ_ASSIGN_OR_RETURN(const std::string document, graph_document(graph));
  return write_file(path, std::array<std::string_view, 1>{document});
}

}  // namespace lazuli
