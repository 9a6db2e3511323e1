#include "lazuli/io/input_files.h"

#include "lazuli/base/status.h"
#include "lazuli/base/text.h"
#include "lazuli/device/tensor/samples.h"
#include "lazuli/io/arrays/in_place.h"
#include "lazuli/io/arrays/safetensors_header.h"
#include "lazuli/io/files/files.h"
#include "lazuli/io/files/output_path.h"
#include "lazuli/io/tables/table_reader.h"

namespace lazuli {
namespace {

absl::Status missing_input(const std::string& name, const TensorReaders& readers) {
  std::vector<std::string> names;
  for (const auto& [held, reader] : readers) names.push_back(held);
  return error(absl::StatusCode::kNotFound, "input %s is missing; the file holds %s", quote(name),
               names.empty() ? "no tensors" : short_quoted_list(names));
}

}  // namespace

Shape shape_for_input(const Shape& given, const Shape& wanted) {
  const auto is_column = [](const Shape& shape) { return shape.rank() == 2 && shape[1] == 1; };
  if (is_column(given) && wanted.rank() == 1) return {given[0]};
  if (given.rank() == 1 && is_column(wanted)) return {given[0], 1};
  return given;
}

absl::StatusOr<Array> read_input(StoredTensor tensor, const TensorType& type, MakeInput make) {
  LZ_RETURN_IF_ERROR(check_stored(tensor));
  tensor.shape = shape_for_input(tensor.shape, type.shape);
  LZ_RETURN_IF_ERROR(count_samples(type, {type.dtype, tensor.shape}).status());
  return make(tensor, type.dtype);
}

absl::StatusOr<Arrays> read_inputs(const TensorReaders& readers, const std::vector<NamedType>& inputs,
                                   const std::vector<NamedType>& optional, MakeInput make) {
  std::vector<NamedType> wanted = inputs;
  for (const NamedType& input : optional) {
    if (readers.contains(input.name)) wanted.push_back(input);
  }

  Arrays arrays;
  for (const auto& [name, type] : wanted) {
    if (!readers.contains(name)) return missing_input(name, readers);
    const std::string subject = "input " + quote(name);
    LZ_ASSIGN_OR_RETURN(const StoredTensor tensor, within(subject, readers.at(name)()));
    LZ_ASSIGN_OR_RETURN(arrays[name], within(subject, read_input(tensor, type, make)));
  }
  return arrays;
}

absl::StatusOr<Arrays> open_inputs(const std::filesystem::path& path, const std::vector<NamedType>& inputs,
                                   const std::vector<NamedType>& optional, const TableOptions& table) {
  LZ_ASSIGN_OR_RETURN(const auto file, open_file_bytes(path));
  const std::string_view bytes = file->bytes();
  const bool is_table = bytes.empty() ? has_extension_of(path, OutputFormat::kTable) : !looks_like_array_file(bytes);
  if (is_table) return within(path.string(), parse_table(bytes, inputs, optional, table));

  LZ_ASSIGN_OR_RETURN(const TensorReaders readers, within(path.string(), find_tensors(file)));
  return within(path.string(), read_inputs(readers, inputs, optional, input_in_place));
}

absl::StatusOr<Array> open_npy_input(const std::filesystem::path& path, const TensorType& type) {
  LZ_ASSIGN_OR_RETURN(const StoredTensor tensor, open_npy(path));
  return within(path.string(), read_input(tensor, type, input_in_place));
}

bool starts_as_array_file(const std::filesystem::path& path) {
  if (!has_contents(path)) return false;  // A pipe cannot be looked into without using it up.
  const absl::StatusOr<LargeFile> file = LargeFile::open(path);
  const std::string start = file.ok() ? file->read(0, std::min<int64_t>(file->size(), 9)).value_or("") : "";
  // A chess board may start as a safetensors file does, but cannot go on with the brace of its header.
  return looks_like_array_file(start) && (!looks_like_safetensors(start) || start.ends_with('{'));
}

}  // namespace lazuli
