// The safetensors format, with a checksum of our own in the metadata.
#pragma once

#include <absl/status/statusor.h>

#include <filesystem>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "lazuli/io/stored_tensor.h"

namespace lazuli {

using Metadata = std::map<std::string, std::string>;

/// It points into the bytes that it was parsed from.
struct Safetensors {
  std::map<std::string, StoredTensor> tensors;
  Metadata metadata;
};

/// Whether `bytes` start as the format does: with a small 64-bit length, which no text can.
bool looks_like_safetensors(std::string_view bytes);

/// Verifies the checksum, if there is one.
absl::StatusOr<Safetensors> parse_safetensors(std::string_view bytes);

absl::StatusOr<std::string> serialize_safetensors(const Arrays& arrays, const Metadata& metadata);

/// Whether write_safetensors could start now. A path whose extension promises another format is refused.
absl::Status check_safetensors_path(const std::filesystem::path& path);
absl::Status write_safetensors(const std::filesystem::path& path, const Arrays& arrays, const Metadata& metadata);

}  // namespace lazuli
