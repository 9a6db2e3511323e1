#include "lazuli/io/arrays/safetensors_reader.h"

#include <algorithm>
#include <vector>

#include "lazuli/base/status.h"
#include "lazuli/base/text.h"
#include "lazuli/device/runtime/buffer_chunks.h"
#include "lazuli/device/tensor/samples.h"
#include "lazuli/device/tensor/shape_rules.h"
#include "lazuli/io/files/json.h"

namespace lazuli {

absl::StatusOr<SafetensorsReader> SafetensorsReader::open(const std::filesystem::path& path) {
  LZ_ASSIGN_OR_RETURN(InputFile file, InputFile::open(path));

  std::string text(std::min<int64_t>(file.size(), kHeaderLengthBytes), '\0');
  LZ_RETURN_IF_ERROR(file.read_at(0, text));
  LZ_ASSIGN_OR_RETURN(const int64_t length, header_length(text, file.size()));
  text.resize(std::min(length, kMaxJsonBytes + 1));  // Parsing refuses a longer one.
  LZ_RETURN_IF_ERROR(file.read_at(kHeaderLengthBytes, text));

  SafetensorsReader reader;
  reader.data_bytes_ = file.size() - kHeaderLengthBytes - length;
  LZ_ASSIGN_OR_RETURN(reader.header_, parse_header(text, reader.data_bytes_));
  reader.header_text_ = std::move(text);
  reader.file_ = std::move(file);
  return reader;
}

absl::Status SafetensorsReader::verify() const {
  std::string chunk;
  return verify_checksum(header_, [&](const std::string& /*name*/, const auto& entry, const auto& add) {
    for (int64_t offset = entry.begin; offset < entry.end; offset += kChunkBytes) {
      chunk.resize(std::min(kChunkBytes, entry.end - offset));
      LZ_RETURN_IF_ERROR(read_data(offset, chunk));
      add(chunk);
    }
    return absl::OkStatus();
  });
}

absl::Status SafetensorsReader::check_readable(const std::string& name, const TensorType& type) const {
  const auto found = header_.entries.find(name);
  if (found == header_.entries.end()) return invalid("the file has no tensor %s", quote(name));
  const SafetensorsHeader::Entry& entry = found->second;
  const std::string subject = "tensor " + quote(name);
  LZ_RETURN_IF_ERROR(within(subject, check_stored(entry.type, entry.shape, entry.end - entry.begin)));
  LZ_RETURN_IF_ERROR(within(subject, count_samples(type, {type.dtype, entry.shape}).status()));
  if (is_stored_as(entry.type, type.dtype)) return absl::OkStatus();

  // A conversion can fail for a single value, so the only way to know is to read them all.
  std::vector<std::byte> chunk;
  for (int64_t offset = 0; offset < type.bytes(); offset += kChunkBytes) {
    chunk.resize(std::min(kChunkBytes, type.bytes() - offset));
    LZ_RETURN_IF_ERROR(read(name, type.dtype, offset, chunk));
  }
  return absl::OkStatus();
}

absl::Status SafetensorsReader::read(const std::string& name, DType dtype, int64_t offset,
                                     std::span<std::byte> chunk) const {
  const SafetensorsHeader::Entry& entry = header_.entries.at(name);
  const int64_t first = offset / size_of(dtype);
  const int64_t count = std::ssize(chunk) / size_of(dtype);
  std::string stored(count * entry.type.bytes, '\0');
  LZ_RETURN_IF_ERROR(read_data(entry.begin + first * entry.type.bytes, stored));

  const absl::StatusOr<Array> values = convert({.type = entry.type, .shape = {count}, .bytes = stored}, dtype);
  if (!values.ok()) return within(formatted("tensor %s, from element %d on", quote(name), first), values.status());
  std::ranges::copy(values->bytes(), chunk.begin());
  return absl::OkStatus();
}

}  // namespace lazuli
