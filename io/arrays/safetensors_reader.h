// Reading a safetensors file in chunks, for one that need not fit in memory beside its use.
#pragma once

#include <absl/status/statusor.h>

#include <filesystem>
#include <span>
#include <string>

#include "lazuli/io/arrays/safetensors_header.h"
#include "lazuli/io/files/input_file.h"

namespace lazuli {

/// The reader keeps its file open, so replacing the file does not disturb it. Errors do not name the path, which is
/// left to the caller.
class SafetensorsReader {
 public:
  /// Reads the header alone.
  static absl::StatusOr<SafetensorsReader> open(const std::filesystem::path& path);

  const SafetensorsHeader& header() const { return header_; }
  /// The text from which the header was parsed.
  const std::string& header_text() const { return header_text_; }
  int64_t data_bytes() const { return data_bytes_; }
  /// Checks the file's checksum, if it has one. That reads the whole file.
  absl::Status verify() const;

  /// Whether the file has a tensor `name` that read() can give as `type`.
  absl::Status check_readable(const std::string& name, const TensorType& type) const;
  /// Converts the tensor `name` to `dtype`, and fills `chunk` with the result's bytes from `offset` on.
  absl::Status read(const std::string& name, DType dtype, int64_t offset, std::span<std::byte> chunk) const;

 private:
  SafetensorsReader() = default;

  absl::Status read_data(int64_t offset, std::span<char> bytes) const {
    return file_.read_at(kHeaderLengthBytes + std::ssize(header_text_) + offset, bytes);
  }

  InputFile file_;
  std::string header_text_;
  SafetensorsHeader header_;
  int64_t data_bytes_ = 0;
};

}  // namespace lazuli
