// Writing a file whole or not at all.
#pragma once

#include <absl/status/statusor.h>

#include <filesystem>
#include <string_view>

#include "lazuli/base/platform/file.h"

namespace lazuli {

/// The next contents of a path, in a temporary file in its folder. Whatever happens, the path has either its old
/// contents or all the new. A symbolic link is followed, and permissions are kept. Errors start with the path.
///
/// The temporary file has no name where the file system allows that, so a killed process leaves nothing behind.
/// Elsewhere it is locked while it is in use, and remove_abandoned_files can tell when it no longer is.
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
  absl::Status failure() const;

  /// As the user has spelt it, and with its links followed.
  std::filesystem::path path_;
  std::filesystem::path target_;
  /// Empty while the file has no name.
  std::filesystem::path temporary_;
  Descriptor file_;
};

/// The absolute path that writing to `path` replaces, which need not exist.
std::filesystem::path behind_links(const std::filesystem::path& path);

/// Removes the temporary files that killed processes have left in `folder`.
void remove_abandoned_files(const std::filesystem::path& folder);

}  // namespace lazuli
