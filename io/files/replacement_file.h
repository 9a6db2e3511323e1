// Writing a file whole or not at all.
#pragma once

#include <absl/status/statusor.h>

#include <filesystem>
#include <string_view>

#include "lazuli/base/platform/file.h"

namespace lazuli {

/// Collects the new contents of a path in a temporary file in the same folder, and then renames that over the path.
/// Whatever happens, the path has either its old contents or all of the new. A symbolic link is followed, and
/// permissions are kept. Errors start with the path.
///
/// Where the file system allows it, the temporary file has no name, so a killed process leaves nothing behind.
/// Elsewhere the file is locked while it is in use, which lets remove_abandoned_files tell when it no longer is.
class ReplacementFile {
 public:
  static absl::StatusOr<ReplacementFile> create(const std::filesystem::path& path);

  ReplacementFile(ReplacementFile&& other) noexcept = default;
  ReplacementFile& operator=(ReplacementFile&&) = delete;
  /// Discards the file unless it has been committed.
  ~ReplacementFile();

  /// Takes room for this many bytes on the disk, for as long as this object lives.
  absl::Status reserve(int64_t bytes) const;
  absl::Status write_at(int64_t offset, std::string_view bytes) const;
  /// Syncs the file, and puts it in the path's place.
  absl::Status commit();

 private:
  ReplacementFile(std::filesystem::path path, std::filesystem::path target)
      : path_(std::move(path)), target_(std::move(target)) {}

  absl::Status open_temporary();
  absl::Status status_of_write(std::error_code failure) const;

  /// The path as the user has written it, and the same path with its links followed.
  std::filesystem::path path_;
  std::filesystem::path target_;
  /// Empty while the file has no name.
  std::filesystem::path temporary_;
  platform::File file_;
};

/// The absolute path that writing to `path` replaces, which need not exist.
std::filesystem::path behind_links(const std::filesystem::path& path);

/// Removes the temporary files that killed processes have left in `folder`.
void remove_abandoned_files(const std::filesystem::path& folder);

}  // namespace lazuli
