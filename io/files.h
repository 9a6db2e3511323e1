// Whole files. Errors start with the path.
#pragma once

#include <absl/status/statusor.h>

#include <filesystem>
#include <span>
#include <string>
#include <string_view>

namespace lazuli {

absl::StatusOr<std::string> read_file(const std::filesystem::path& path);

/// Writes `pieces` to a temporary file beside `path`, syncs it and renames it. Whatever happens meanwhile, `path` has
/// either its old contents or all the new. A symbolic link is followed, and permissions are kept.
absl::Status write_file(const std::filesystem::path& path, std::span<const std::string_view> pieces);

/// Whether write_file could start now. It leaves `path` as it is.
absl::Status check_writable(const std::filesystem::path& path);

}  // namespace lazuli
