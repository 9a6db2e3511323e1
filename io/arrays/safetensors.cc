#include "lazuli/io/arrays/safetensors.h"

#include "lazuli/base/status.h"
#include "lazuli/io/files/output_path.h"
#include "lazuli/io/files/replacement_file.h"

namespace lazuli {
namespace {

SafetensorsHeader header_for(const SafetensorsContents& contents) {
  SafetensorsHeader header = {.metadata = contents.metadata};
  for (const auto& [name, tensor] : contents.tensors) header.append(name, tensor.type);
  return header;
}

/// Writes the data in order, and then the header, whose checksum is known only by then.
absl::Status encode_safetensors(const SafetensorsContents& contents,
                                absl::FunctionRef<absl::Status(int64_t offset, std::string_view bytes)> write_at) {
  LZ_ASSIGN_OR_RETURN(const SafetensorsSize size, measure_safetensors(contents));
  int64_t offset = size.header_bytes;
  const auto write_tensor = [&](const std::string& name, const auto& /*entry*/, const auto& add_to_checksum) {
    return contents.tensors.at(name).read([&](std::span<const std::byte> chunk) {
      const std::string_view bytes(reinterpret_cast<const char*>(chunk.data()), chunk.size());
      add_to_checksum(bytes);
      const int64_t begin = offset;
      offset += std::ssize(bytes);
      return write_at(begin, bytes);
    });
  };
  const SafetensorsHeader header = header_for(contents);
  LZ_ASSIGN_OR_RETURN(const uint64_t checksum, compute_checksum(header, write_tensor));
  LZ_ASSIGN_OR_RETURN(const std::string start, encode_header(header, checksum));
  return write_at(0, start);
}

}  // namespace

absl::StatusOr<Safetensors> parse_safetensors(std::string_view bytes, Checksums checksums) {
  LZ_ASSIGN_OR_RETURN(const int64_t length, header_length(bytes, std::ssize(bytes)));
  const std::string_view data = bytes.substr(kHeaderLengthBytes + length);
  LZ_ASSIGN_OR_RETURN(SafetensorsHeader header,
                      parse_header(bytes.substr(kHeaderLengthBytes, length), std::ssize(data)));

  Safetensors file;
  for (const auto& [name, entry] : header.entries) {
    const std::string_view own = data.substr(entry.begin, entry.end - entry.begin);
    file.tensors[name] = {.type = entry.type, .shape = entry.shape, .bytes = own};
  }
  const auto read_entry = [&](const std::string& name, const auto& /*entry*/, const auto& add) {
    add(file.tensors[name].bytes);
    return absl::OkStatus();
  };
  if (checksums == Checksums::kVerify) LZ_RETURN_IF_ERROR(verify_checksum(header, read_entry));
  file.metadata = std::move(header.metadata);
  return file;
}

void SafetensorsContents::add(const std::string& name, const Array& values) {
  tensors[name] = {values.type(), [values](ChunkSink sink) { return sink(values.bytes()); }};
}

void SafetensorsContents::add(const std::string& name, const Buffer& values) {
  tensors[name] = {values.type(), [values](ChunkSink sink) { return read_in_chunks(values, sink); }};
}

absl::StatusOr<SafetensorsSize> measure_safetensors(const SafetensorsContents& contents) {
  const SafetensorsHeader header = header_for(contents);
  LZ_ASSIGN_OR_RETURN(const std::string start, encode_header(header, /*checksum=*/0));
  return SafetensorsSize{std::ssize(start), std::ssize(start) + header.data_bytes()};
}

absl::StatusOr<std::string> serialize_safetensors(const SafetensorsContents& contents) {
  LZ_ASSIGN_OR_RETURN(const SafetensorsSize size, measure_safetensors(contents));
  std::string file(size.file_bytes, '\0');
  LZ_RETURN_IF_ERROR(encode_safetensors(contents, [&](int64_t offset, std::string_view bytes) {
    std::ranges::copy(bytes, file.begin() + offset);
    return absl::OkStatus();
  }));
  return file;
}

absl::Status write_safetensors(const std::filesystem::path& path, const SafetensorsContents& contents) {
  LZ_RETURN_IF_ERROR(check_extension(path, OutputFormat::kSafetensors));
  LZ_ASSIGN_OR_RETURN(ReplacementFile file, ReplacementFile::create(path));
  LZ_RETURN_IF_ERROR(encode_safetensors(contents, std::bind_front(&ReplacementFile::write_at, &file)));
  return file.commit();
}

}  // namespace lazuli
