// Reading what the inputs of a program need from a data file of any kind.
#pragma once

#include <absl/status/statusor.h>

#include <filesystem>
#include <vector>

#include "lazuli/graph/graph.h"
#include "lazuli/io/arrays/array_file.h"
#include "lazuli/io/tables/table_file.h"

namespace lazuli {

/// Makes an array of a tensor, for an input of `dtype`.
using MakeInput = absl::FunctionRef<absl::StatusOr<Array>(const StoredTensor& tensor, DType dtype)>;

/// The shape that data has for an input of the shape `wanted`. A column [N, 1] and a vector [N] stand for each other.
Shape shape_for_input(const Shape& given, const Shape& wanted);

/// Checks that a tensor fits an input, and makes its array.
absl::StatusOr<Array> read_input(StoredTensor tensor, const TensorType& type, MakeInput make);
/// The same for all `inputs`, and for those of the `optional` ones that are there.
absl::StatusOr<Arrays> read_inputs(const TensorReaders& readers, const std::vector<NamedType>& inputs,
                                   const std::vector<NamedType>& optional, MakeInput make);

/// Reads them from a safetensors file, an npz file or a table. The arrays are only for a DataSet; see input_in_place.
absl::StatusOr<Arrays> open_inputs(const std::filesystem::path& path, const std::vector<NamedType>& inputs,
                                   const std::vector<NamedType>& optional, const TableOptions& table);
/// The same for one input and an npy file.
absl::StatusOr<Array> open_npy_input(const std::filesystem::path& path, const TensorType& type);

/// Whether `path` is a regular file that starts as a safetensors, npz or npy file does.
bool starts_as_array_file(const std::filesystem::path& path);

}  // namespace lazuli
