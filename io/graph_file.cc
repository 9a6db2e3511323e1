#include "lazuli/io/graph_file.h"

#include "lazuli/base/status.h"
#include "lazuli/base/text.h"
#include "lazuli/compiler/parameter_store.h"
#include "lazuli/device/tensor/samples.h"
#include "lazuli/graph/graph_data.h"
#include "lazuli/io/arrays/in_place.h"
#include "lazuli/io/document.h"
#include "lazuli/io/files/files.h"
#include "lazuli/io/files/input_file.h"
#include "lazuli/io/files/output_path.h"
#include "lazuli/io/graph_archive.h"
#include "lazuli/io/onnx_module.h"

namespace lazuli {
namespace {

absl::StatusOr<Buffer> buffer_of(const TensorRef& parameter, const Parameters& parameters) {
  absl::StatusOr<Buffer> buffer = ParameterStore::of(parameters).find(parameter.name());
  if (buffer.ok() && buffer->type() == parameter.type()) return buffer;
  return invalid("the parameters have no %s of %s", quote(parameter.name()), parameter.type().to_string());
}

absl::StatusOr<Array> values_in(const Safetensors& file, const std::string& name, const TensorType& type) {
  const auto found = file.tensors.find(name);
  if (found == file.tensors.end()) return invalid("the file has no tensor %s", quote(name));
  LZ_ASSIGN_OR_RETURN(Array values, within("tensor " + quote(name), weights_in_place(found->second, type.dtype)));
  LZ_RETURN_IF_ERROR(within("tensor " + quote(name), count_samples(type, values.type()).status()));
  return values;
}

/// `owner` keeps the bytes alive, or is null.
absl::StatusOr<Graph> parse_any_form(std::string_view bytes, const std::shared_ptr<const void>& owner,
                                     const std::filesystem::path& path, const LoadOptions& options) {
  LZ_RETURN_IF_ERROR(check_is_not_placeholder(bytes));
  const bool is_safetensors = looks_like_safetensors(bytes);
  if (!is_safetensors && (looks_like_onnx(bytes) || path.extension() == ".onnx"))
    return import_onnx({bytes, path, owner}, options);
  if (!is_safetensors) return read_document(bytes, options.dims);

  LZ_ASSIGN_OR_RETURN(Safetensors file, parse_safetensors(bytes));
  for (auto& [name, tensor] : file.tensors) tensor.owner = owner;
  return graph_in(file, options);
}

}  // namespace

absl::StatusOr<Arrays> values_of_parameters(const Graph& graph, const Parameters& parameters) {
  const auto lock = ParameterStore::of(parameters).lock_for_reading();
  Arrays values;
  for (const TensorRef& parameter : graph.parameters()) {
    LZ_ASSIGN_OR_RETURN(const Buffer buffer, buffer_of(parameter, parameters));
    LZ_ASSIGN_OR_RETURN(values[parameter.name()], buffer.read());
  }
  return values;
}

absl::StatusOr<SafetensorsContents> archive_graph(const Graph& graph, const Parameters& parameters) {
  SafetensorsContents contents;
  LZ_ASSIGN_OR_RETURN(contents.metadata[kDocumentKey], graph_document(graph));
  for (const TensorRef& parameter : graph.parameters()) {
    LZ_ASSIGN_OR_RETURN(const Buffer buffer, buffer_of(parameter, parameters));
    contents.add(parameter.name(), buffer);
  }
  return contents;
}

absl::StatusOr<Graph> document_in(const Metadata& metadata, const LoadOptions& options) {
  const auto document = metadata.find(kDocumentKey);
  if (document == metadata.end())
    return invalid("it holds tensors but no graph: the metadata has no key %s", kDocumentKey);
  return read_document(document->second, options.dims);
}

absl::StatusOr<Graph> graph_in(const Safetensors& file, const LoadOptions& options) {
  LZ_ASSIGN_OR_RETURN(Graph graph, document_in(file.metadata, options));
  for (Node& node : GraphData::of(graph).nodes) {
    if (node.kind != NodeKind::kParameter) continue;
    LZ_ASSIGN_OR_RETURN(Array values, values_in(file, node.name, node.type));
    node.initial_values = std::make_shared<Array>(std::move(values));
  }
  return graph;
}

absl::StatusOr<Graph> parse_graph(std::string_view bytes, const LoadOptions& options) {
  return parse_any_form(bytes, nullptr, {}, options);
}

absl::StatusOr<Graph> load_graph(const std::filesystem::path& path, const LoadOptions& options) {
  LZ_ASSIGN_OR_RETURN(const auto file, open_file_bytes(path));
  absl::StatusOr<Graph> graph = within(path.string(), parse_any_form(file->bytes(), file, path, options));
  file->release_pages();
  return graph;
}

absl::StatusOr<std::string> serialize_graph(const Graph& graph, const Parameters& parameters) {
  LZ_ASSIGN_OR_RETURN(const SafetensorsContents contents, archive_graph(graph, parameters));
  const auto lock = ParameterStore::of(parameters).lock_for_reading();
  return serialize_safetensors(contents);
}

absl::Status save_graph(const std::filesystem::path& path, const Graph& graph, const Parameters& parameters) {
  LZ_ASSIGN_OR_RETURN(const SafetensorsContents contents, archive_graph(graph, parameters));
  const auto lock = ParameterStore::of(parameters).lock_for_reading();
  return write_safetensors(path, contents);
}

absl::Status save_graph(const std::filesystem::path& path, const Graph& graph) {
  if (path.extension() == ".safetensors") return invalid("%s: the safetensors form needs Parameters", path.string());
  LZ_RETURN_IF_ERROR(check_extension(path, OutputFormat::kJson));
  for (const Node& node : GraphData::of(graph).nodes) {
    if (node.initial_values == nullptr) continue;
    return invalid("%s: JSON would lose the values of parameter %s; save with Parameters, as safetensors",
                   path.string(), quote(node.name));
  }
  LZ_ASSIGN_OR_RETURN(const std::string document, graph_document(graph));
  return write_file(path, document);
}

}  // namespace lazuli
