#include "lazuli/io/data_file.h"

#include <absl/strings/str_join.h>

#include <functional>
#include <map>

#include "lazuli/base/status.h"
#include "lazuli/base/text.h"
#include "lazuli/compiler/parameter_store.h"
#include "lazuli/device/tensor/element.h"
#include "lazuli/device/tensor/samples.h"
#include "lazuli/graph/graph_data.h"
#include "lazuli/io/arrays/npy.h"
#include "lazuli/io/arrays/npz.h"
#include "lazuli/io/arrays/safetensors.h"
#include "lazuli/io/files/files.h"
#include "lazuli/io/graph_archive.h"
#include "lazuli/io/onnx_module.h"
#include "lazuli/io/weight_matching.h"

namespace lazuli {
namespace {

/// A function for each tensor of a file, which reads it and converts it to a type. Tensors are read only on demand, so
/// one that nobody asks for may have a type that we cannot read.
using Readers = std::map<std::string, std::function<absl::StatusOr<Array>(std::optional<DType>)>>;

absl::StatusOr<Readers> find_tensors(std::string_view bytes) {
  Readers readers;
  if (looks_like_npz(bytes)) {
    LZ_ASSIGN_OR_RETURN(Npz opened, Npz::open(bytes));
    const auto npz = std::make_shared<Npz>(std::move(opened));
    for (const auto& [name, index] : npz->entries()) readers[name] = std::bind_front(&Npz::read, npz, index);
  } else if (looks_like_safetensors(bytes)) {
    LZ_ASSIGN_OR_RETURN(const Safetensors file, parse_safetensors(bytes));
    for (const auto& [name, tensor] : file.tensors) readers[name] = std::bind_front(convert, tensor);
  } else if (looks_like_npy(bytes)) {
    return invalid("an npy file holds one tensor with no name, but a data file is safetensors or npz");
  } else if (!bytes.empty()) {
    return invalid("it is neither a safetensors nor an npz file");
  }
  return readers;
}

DType usual_dtype(DType stored) { return is_float(stored) ? widened(stored) : DType::kI32; }

absl::StatusOr<Array> if_it_fits(absl::StatusOr<Array> array, const TensorType& type) {
  if (array.ok()) LZ_RETURN_IF_ERROR(count_samples(type, as_if_converted(array->type(), type)).status());
  return array;
}

/// Converts to `dtype`, unless the stored type is a narrow one that `dtype` holds.
absl::StatusOr<Array> read_compactly(const Readers::mapped_type& read, DType dtype) {
  absl::StatusOr<Array> stored = read(std::nullopt);
  if (!stored.ok()) return read(dtype);
  return is_narrow(stored->dtype()) && holds_all_of(dtype, stored->dtype()) ? stored : stored->as(dtype);
}

absl::Status missing_input(const std::string& name, const Readers& readers) {
  constexpr size_t kMaxListed = 12;
  std::vector<std::string> names;
  for (const auto& [held, reader] : readers) {
    if (names.size() <= kMaxListed) names.push_back(names.size() < kMaxListed ? quote(held) : "...");
  }
  return error(absl::StatusCode::kNotFound, "input %s is missing; the file holds %s", quote(name),
               names.empty() ? "no tensors" : absl::StrJoin(names, ", "));
}

/// Reads the `inputs`, and those of the `optional` ones that are there. If `inputs` is null, it reads every tensor.
absl::StatusOr<Arrays> parse_arrays(std::string_view bytes, const std::vector<NamedType>* inputs,
                                    const std::vector<NamedType>& optional = {}, bool keeps_narrow = false) {
  LZ_ASSIGN_OR_RETURN(const Readers readers, find_tensors(bytes));
  Arrays arrays;
  if (inputs == nullptr) {
    for (const auto& [name, read] : readers) {
      LZ_ASSIGN_OR_RETURN(arrays[name], within("tensor " + quote(name), read(std::nullopt)));
    }
    return arrays;
  }

  std::vector<NamedType> wanted = *inputs;
  for (const NamedType& input : optional) {
    if (readers.contains(input.name)) wanted.push_back(input);
  }
  for (const auto& [name, type] : wanted) {
    if (!readers.contains(name)) return missing_input(name, readers);
    LZ_ASSIGN_OR_RETURN(arrays[name], within("input " + quote(name),
                                             if_it_fits(keeps_narrow ? read_compactly(readers.at(name), type.dtype)
                                                                     : readers.at(name)(type.dtype),
                                                        type)));
  }
  return arrays;
}

/// The tensors of a file of weights, and the graph that they belong to, if it has one.
struct WeightsFile {
  Readers readers;
  std::optional<Graph> graph;
};

absl::StatusOr<WeightsFile> open_weights(const OnnxSource& source, const LoadOptions& options) {
  WeightsFile file;
  const bool is_safetensors = looks_like_safetensors(source.bytes);
  if (!is_safetensors && looks_like_onnx(source.bytes)) {
    LZ_ASSIGN_OR_RETURN(file.graph, import_onnx(source, options));
    for (const Node& node : GraphData::of(*file.graph).nodes) {
      if (node.initial_values != nullptr)
        file.readers[node.name] = [values = *node.initial_values](std::optional<DType> dtype) {
          return values.as(dtype.value_or(values.dtype()));
        };
    }
    return file;
  }

  LZ_ASSIGN_OR_RETURN(file.readers, find_tensors(source.bytes));
  if (!is_safetensors) return file;
  LZ_ASSIGN_OR_RETURN(const Safetensors parsed, parse_safetensors(source.bytes));
  // Tensors can be taken from a file whose graph cannot be read.
  if (const absl::StatusOr<Graph> graph = document_in(parsed.metadata); graph.ok()) file.graph = *graph;
  return file;
}

absl::StatusOr<std::vector<std::string>> set_weights(const WeightsFile& file, const Parameters& parameters) {
  const auto shape_in_file = [&](const std::string& name) -> std::optional<Shape> {
    const absl::StatusOr<Array> values = file.readers.at(name)(std::nullopt);
    return values.ok() ? std::optional(values->shape()) : std::nullopt;
  };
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
    const auto& read = file.readers.at(sources.at(name));
    LZ_ASSIGN_OR_RETURN(found[name], within("tensor " + quote(name), read(buffer.type().dtype)));
  }

  if (found.empty()) return error(absl::StatusCode::kNotFound, "none of its tensors has the name of a parameter");
  LZ_RETURN_IF_ERROR(parameters.set_all(found));
  return others;
}

absl::StatusOr<Array> read_npy(const std::filesystem::path& path, std::optional<DType> dtype) {
  LZ_ASSIGN_OR_RETURN(const std::string bytes, read_file(path));
  LZ_ASSIGN_OR_RETURN(const StoredTensor tensor, within(path.string(), parse_npy(bytes)));
  return within(path.string(), convert(tensor, dtype));
}

}  // namespace

absl::StatusOr<std::vector<std::string>> load_weights(const std::filesystem::path& path, const Parameters& parameters,
                                                      const LoadOptions& options) {
  LZ_ASSIGN_OR_RETURN(const std::string bytes, read_file(path));
  LZ_ASSIGN_OR_RETURN(const WeightsFile file, within(path.string(), open_weights({bytes, path}, options)));
  return within(path.string(), set_weights(file, parameters));
}

absl::StatusOr<Arrays> load_arrays(const std::filesystem::path& path) {
  LZ_ASSIGN_OR_RETURN(Arrays arrays, load_stored_arrays(path));
  for (auto& [name, values] : arrays) {
    LZ_ASSIGN_OR_RETURN(values,
                        within(path.string(), within("tensor " + quote(name), values.as(usual_dtype(values.dtype())))));
  }
  return arrays;
}

absl::StatusOr<Arrays> load_compact_arrays(const std::filesystem::path& path, const std::vector<NamedType>& inputs,
                                           const std::vector<NamedType>& optional) {
  LZ_ASSIGN_OR_RETURN(const std::string bytes, read_file(path));
  return within(path.string(), parse_arrays(bytes, &inputs, optional, /*keeps_narrow=*/true));
}

absl::StatusOr<Arrays> load_stored_arrays(const std::filesystem::path& path) {
  LZ_ASSIGN_OR_RETURN(const std::string bytes, read_file(path));
  return within(path.string(), parse_arrays(bytes, nullptr));
}

absl::StatusOr<Arrays> load_arrays(const std::filesystem::path& path, const std::vector<NamedType>& inputs) {
  return load_arrays(path, inputs, {});
}

absl::StatusOr<Arrays> load_arrays(const std::filesystem::path& path, const std::vector<NamedType>& inputs,
                                   const std::vector<NamedType>& optional) {
  LZ_ASSIGN_OR_RETURN(const std::string bytes, read_file(path));
  return within(path.string(), parse_arrays(bytes, &inputs, optional));
}

absl::StatusOr<std::map<std::string, Shape>> load_shapes(const std::filesystem::path& path) {
  LZ_ASSIGN_OR_RETURN(const std::string bytes, read_file(path));
  LZ_ASSIGN_OR_RETURN(const Readers readers, within(path.string(), find_tensors(bytes)));
  std::map<std::string, Shape> shapes;
  for (const auto& [name, read] : readers) {
    if (const absl::StatusOr<Array> values = read(std::nullopt); values.ok()) shapes[name] = values->shape();
  }
  return shapes;
}

absl::StatusOr<Array> load_stored_npy(const std::filesystem::path& path) { return read_npy(path, std::nullopt); }

absl::StatusOr<Array> load_npy(const std::filesystem::path& path) {
  LZ_ASSIGN_OR_RETURN(const Array values, read_npy(path, std::nullopt));
  return within(path.string(), values.as(usual_dtype(values.dtype())));
}

absl::StatusOr<Array> load_npy(const std::filesystem::path& path, const TensorType& type) {
  LZ_ASSIGN_OR_RETURN(const Array values, read_npy(path, type.dtype));
  return within(path.string(), if_it_fits(values, type));
}

absl::Status save_arrays(const std::filesystem::path& path, const Arrays& arrays) {
  SafetensorsContents contents;
  for (const auto& [name, values] : arrays) contents.add(name, values);
  return write_safetensors(path, contents);
}

}  // namespace lazuli
