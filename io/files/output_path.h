// Checking and naming the paths that are about to be written.
#pragma once

#include <absl/status/status.h>

#include <cstdint>
#include <filesystem>
#include <string_view>

namespace lazuli {

enum class OutputFormat : uint8_t {
  kSafetensors,
  kOnnx,
  kJson,
  kJsonLines,
  kSvg,
  kEngineBytes,
  kBulletformat,
  kTable,
  kExportedC
};

/// Whether the extension of `path` is one of those of `format`.
bool has_extension_of(const std::filesystem::path& path, OutputFormat format);
/// Refuses a path whose extension promises another format.
absl::Status check_extension(const std::filesystem::path& path, OutputFormat format);
/// Checks that a file of `format` could be written to `path` now, and leaves the path as it is. It also removes the
/// temporary files that killed processes have left in that folder.
absl::Status check_output_path(const std::filesystem::path& path, OutputFormat format);

/// Whether `path` is a regular file that is not empty.
bool has_contents(const std::filesystem::path& path);

/// One spelling for all paths that lead to the same place, whether or not a file is there.
std::filesystem::path canonical_path(const std::filesystem::path& path);
/// NAME-SUFFIX.EXTENSION, in the same folder.
std::filesystem::path with_suffix(std::filesystem::path path, std::string_view suffix);

}  // namespace lazuli
