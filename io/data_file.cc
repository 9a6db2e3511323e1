#include "lazuli/io/data_file.h"

#include <map>
#include <set>

#include "lazuli/base/status.h"
#include "lazuli/base/text.h"
#include "lazuli/compiler/parameter_store.h"
#include "lazuli/device/tensor/samples.h"
#include "lazuli/graph/graph_data.h"
#include "lazuli/io/arrays/array_file.h"
#include "lazuli/io/arrays/in_place.h"
#include "lazuli/io/arrays/safetensors.h"
#include "lazuli/io/files/files.h"
#include "lazuli/io/graph_archive.h"
#include "lazuli/io/input_files.h"
#include "lazuli/io/onnx_module.h"
#include "lazuli/io/weight_matching.h"

namespace lazuli {
namespace {

absl::StatusOr<TensorReaders> open_tensors(const std::filesystem::path& path, FileBytes::Access access,
                                           Checksums checksums = Checksums::kVerify) {
  LZ_ASSIGN_OR_RETURN(const auto file, open_file_bytes(path, access));
  return within(path.string(), find_tensors(file, checksums));
}

absl::StatusOr<Array> in_usual_dtype(const StoredTensor& tensor) {
  const DType stored = nearest_dtype(tensor.type);
  return convert(tensor, is_float(stored) ? widened(stored) : DType::kI32);
}

/// Makes an array of every tensor in a file.
absl::StatusOr<Arrays> read_every_tensor(const std::filesystem::path& path, FileBytes::Access access,
                                         absl::StatusOr<Array> (*make)(const StoredTensor&)) {
  LZ_ASSIGN_OR_RETURN(const TensorReaders readers, open_tensors(path, access));
  Arrays arrays;
  for (const auto& [name, read] : readers) {
    const std::string subject = path.string() + ": tensor " + quote(name);
    LZ_ASSIGN_OR_RETURN(const StoredTensor tensor, within(subject, read()));
    LZ_ASSIGN_OR_RETURN(arrays[name], within(subject, make(tensor)));
  }
  return arrays;
}

/// Nothing if the tensor cannot be read.
std::optional<Shape> shape_if_readable(const absl::StatusOr<StoredTensor>& tensor) {
  return tensor.ok() && check_stored(*tensor).ok() ? std::optional(tensor->shape) : std::nullopt;
}

/// The tensors of a file of weights, and the graph that they belong to, if it has one.
struct WeightsFile {
  TensorReaders readers;
  std::optional<Graph> graph;
};

absl::StatusOr<WeightsFile> open_weights(const std::filesystem::path& path,
                                         const std::shared_ptr<const FileBytes>& contents, const LoadOptions& options) {
  const OnnxSource source = {contents->bytes(), path, contents};
  WeightsFile file;
  const bool is_safetensors = looks_like_safetensors(source.bytes);
  if (!is_safetensors && looks_like_onnx(source.bytes)) {
    LZ_ASSIGN_OR_RETURN(file.graph, import_onnx(source, options));
    for (const Node& node : GraphData::of(*file.graph).nodes) {
      if (node.initial_values != nullptr)
        file.readers[node.name] = [values = *node.initial_values] { return as_stored(values); };
    }
    return file;
  }

  LZ_ASSIGN_OR_RETURN(file.readers, find_tensors(contents));
  if (!is_safetensors) return file;
  LZ_ASSIGN_OR_RETURN(const Safetensors parsed, parse_safetensors(source.bytes, Checksums::kSkip));
  // Tensors can be taken from a file whose graph cannot be read.
  if (const absl::StatusOr<Graph> graph = document_in(parsed.metadata); graph.ok()) file.graph = *graph;
  return file;
}

absl::StatusOr<std::vector<std::string>> set_weights(const WeightsFile& file, const Parameters& parameters) {
  const auto shape_in_file = [&](const std::string& name) { return shape_if_readable(file.readers.at(name)()); };
  std::set<std::string> held;
  for (const auto& [name, reader] : file.readers) held.insert(name);
  LZ_ASSIGN_OR_RETURN(const auto sources, match_weights(parameters, held, file.graph, shape_in_file));

  Arrays found;
  std::vector<std::string> others;
  for (const auto& [name, buffer] : ParameterStore::of(parameters).buffers()) {
    if (!sources.contains(name)) {
      others.push_back(name);
      continue;
    }
    const std::string subject = "tensor " + quote(name);
    LZ_ASSIGN_OR_RETURN(const StoredTensor tensor, within(subject, file.readers.at(sources.at(name))()));
    LZ_ASSIGN_OR_RETURN(found[name], within(subject, convert(tensor, buffer.type().dtype)));
  }

  if (found.empty()) return error(absl::StatusCode::kNotFound, "none of its tensors has the name of a parameter");
  LZ_RETURN_IF_ERROR(parameters.set_all(found));
  return others;
}

}  // namespace

absl::StatusOr<std::vector<std::string>> load_weights(const std::filesystem::path& path, const Parameters& parameters,
                                                      const LoadOptions& options) {
  LZ_ASSIGN_OR_RETURN(const auto contents, open_file_bytes(path));
  LZ_ASSIGN_OR_RETURN(const WeightsFile file, within(path.string(), open_weights(path, contents, options)));
  return within(path.string(), set_weights(file, parameters));
}

absl::StatusOr<Graph> with_weights(const Graph& graph, const std::filesystem::path& path) {
  LZ_RETURN_IF_ERROR(graph.status());
  LZ_ASSIGN_OR_RETURN(const TensorReaders readers, open_tensors(path, FileBytes::Access::kReadOnly));
  Graph result = graph.clone();
  for (Node& node : GraphData::of(result).nodes) {
    if (node.kind != NodeKind::kParameter) continue;
    const auto reader = readers.find(node.name);
    if (reader == readers.end()) return invalid("%s has no tensor %s", path.string(), quote(node.name));

    const std::string subject = path.string() + ": tensor " + quote(node.name);
    LZ_ASSIGN_OR_RETURN(const StoredTensor tensor, within(subject, reader->second()));
    LZ_ASSIGN_OR_RETURN(Array values, within(subject, weights_in_place(tensor, node.type.dtype)));
    LZ_RETURN_IF_ERROR(within(subject, count_samples(node.type, values.type()).status()));
    node.initial_values = std::make_shared<Array>(std::move(values));
  }
  return result;
}

absl::StatusOr<Arrays> load_arrays(const std::filesystem::path& path) {
  return read_every_tensor(path, FileBytes::Access::kReadOnly, in_usual_dtype);
}

absl::StatusOr<Arrays> load_stored_arrays(const std::filesystem::path& path) {
  return read_every_tensor(path, FileBytes::Access::kPrivateWritable, writable_in_place);
}

absl::StatusOr<Arrays> load_arrays(const std::filesystem::path& path, const std::vector<NamedType>& inputs) {
  return load_arrays(path, inputs, {});
}

absl::StatusOr<Arrays> load_arrays(const std::filesystem::path& path, const std::vector<NamedType>& inputs,
                                   const std::vector<NamedType>& optional) {
  LZ_ASSIGN_OR_RETURN(const TensorReaders readers, open_tensors(path, FileBytes::Access::kReadOnly));
  return within(path.string(), read_inputs(readers, inputs, optional, convert));
}

absl::StatusOr<std::map<std::string, Shape>> load_shapes(const std::filesystem::path& path) {
  LZ_ASSIGN_OR_RETURN(const TensorReaders readers, open_tensors(path, FileBytes::Access::kReadOnly, Checksums::kSkip));
  std::map<std::string, Shape> shapes;
  for (const auto& [name, read] : readers) {
    if (const std::optional<Shape> shape = shape_if_readable(read())) shapes[name] = *shape;
  }
  return shapes;
}

absl::StatusOr<Array> load_stored_npy(const std::filesystem::path& path) {
  LZ_ASSIGN_OR_RETURN(const StoredTensor tensor, open_npy(path, FileBytes::Access::kPrivateWritable));
  return within(path.string(), writable_in_place(tensor));
}

absl::StatusOr<Array> load_npy(const std::filesystem::path& path) {
  LZ_ASSIGN_OR_RETURN(const StoredTensor tensor, open_npy(path));
  return within(path.string(), in_usual_dtype(tensor));
}

absl::StatusOr<Array> load_npy(const std::filesystem::path& path, const TensorType& type) {
  LZ_ASSIGN_OR_RETURN(const StoredTensor tensor, open_npy(path));
  return within(path.string(), read_input(tensor, type, convert));
}

absl::Status save_arrays(const std::filesystem::path& path, const Arrays& arrays) {
  SafetensorsContents contents;
  for (const auto& [name, values] : arrays) contents.add(name, values);
  return write_safetensors(path, contents);
}

}  // namespace lazuli
