// The safetensors format: parsing a file that is in memory, and writing one tensor by tensor.
#pragma once

#include <absl/status/statusor.h>

#include <filesystem>
#include <functional>
#include <map>
#include <string>
#include <string_view>

#include "lazuli/device/runtime/buffer_chunks.h"
#include "lazuli/io/arrays/safetensors_header.h"

namespace lazuli {

/// A parsed file. Its tensors point into the bytes that it was parsed from.
struct Safetensors {
  std::map<std::string, StoredTensor> tensors;
  Metadata metadata;
};

/// Verifies the checksum, if there is one.
absl::StatusOr<Safetensors> parse_safetensors(std::string_view bytes, Checksums checksums = Checksums::kVerify);

/// What a file is written from. A tensor's values are asked for only when their turn comes.
struct SafetensorsContents {
  struct Tensor {
    TensorType type;
    std::function<absl::Status(ChunkSink sink)> read;
  };

  std::map<std::string, Tensor> tensors;
  Metadata metadata;

  void add(const std::string& name, const Array& values);
  void add(const std::string& name, const Buffer& values);
};

struct SafetensorsSize {
  int64_t header_bytes = 0;
  int64_t file_bytes = 0;
};

/// Works out the sizes without reading any tensor. It fails if the header cannot be written.
absl::StatusOr<SafetensorsSize> measure_safetensors(const SafetensorsContents& contents);
absl::StatusOr<std::string> serialize_safetensors(const SafetensorsContents& contents);
/// Writes the file whole or not at all. A path whose extension promises another format is refused.
absl::Status write_safetensors(const std::filesystem::path& path, const SafetensorsContents& contents);

}  // namespace lazuli
