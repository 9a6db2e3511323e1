// Data files: a tensor for each input, by name, with the samples along the first axis.
#pragma once

#include <absl/status/statusor.h>

#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "lazuli/compiler/parameters.h"
#include "lazuli/device/tensor/array.h"
#include "lazuli/io/graph_file.h"

namespace lazuli {

/// Reads every tensor of a safetensors or npz file. Float64 becomes f64, other floats become f32, and integers and
/// bools become i32.
absl::StatusOr<Arrays> load_arrays(const std::filesystem::path& path);

/// The same, but each keeps its type, so images of bytes take a quarter of the memory. Programs convert them a batch at
/// a time; see Program::bind. A large file is mapped, and may exceed memory. Writing to the arrays never changes it,
/// and nobody may write to the file while they are in use.
absl::StatusOr<Arrays> load_stored_arrays(const std::filesystem::path& path);

/// The tensors for `inputs`, such as Program::inputs(), and no others. Each must be there with its input's shape. It is
/// converted from any float, integer or bool type where that keeps its meaning, and from [N, 1] to [N] or back.
absl::StatusOr<Arrays> load_arrays(const std::filesystem::path& path, const std::vector<NamedType>& inputs);
/// The same, with those of `optional` too that the file has.
absl::StatusOr<Arrays> load_arrays(const std::filesystem::path& path, const std::vector<NamedType>& inputs,
                                   const std::vector<NamedType>& optional);

/// The shapes of the tensors in a safetensors or npz file, leaving out those that cannot be read.
absl::StatusOr<std::map<std::string, Shape>> load_shapes(const std::filesystem::path& path);

/// An npy file, in the type that load_arrays would give it.
absl::StatusOr<Array> load_npy(const std::filesystem::path& path);
/// The same as load_stored_arrays would give it.
absl::StatusOr<Array> load_stored_npy(const std::filesystem::path& path);
/// An npy file for an input of `type`, checked and converted in the same way.
absl::StatusOr<Array> load_npy(const std::filesystem::path& path, const TensorType& type);

/// Sets each of `parameters` for which a safetensors, npz or ONNX file has a tensor, and returns the names of the
/// others. If a shape differs or no name matches, it sets none. Only ONNX models use `options`. A weight that the ONNX
/// importer has renamed is found under its name in the model too.
absl::StatusOr<std::vector<std::string>> load_weights(const std::filesystem::path& path, const Parameters& parameters,
                                                      const LoadOptions& options = {});

/// A copy of `graph` in which every parameter starts from the tensor of its name in a safetensors or npz file. Unlike
/// load_weights, it uses a large file where it lies, as load_graph does, and a missing tensor is an error.
absl::StatusOr<Graph> with_weights(const Graph& graph, const std::filesystem::path& path);

/// Writes a safetensors file, whole or not at all.
absl::Status save_arrays(const std::filesystem::path& path, const Arrays& arrays);

}  // namespace lazuli
