// Reading and writing files. Errors start with the path.
#pragma once

#include <absl/status/statusor.h>

#include <filesystem>
#include <span>
#include <string>
#include <string_view>

namespace lazuli {

absl::StatusOr<std::string> read_file(const std::filesystem::path& path);

/// Refuses the contents of a file that is empty, or is the pointer that Git LFS leaves in its place.
absl::Status check_is_not_placeholder(std::string_view bytes);

/// Writes `pieces` as a ReplacementFile, so whole or not at all.
absl::Status write_file(const std::filesystem::path& path, std::span<const std::string_view> pieces);

/// A file that any thread may read in pieces. It is opened for each, so there can be any number of these. Its errors
/// leave the path to the caller.
class LargeFile {
 public:
  static absl::StatusOr<LargeFile> open(const std::filesystem::path& path);

  const std::filesystem::path& path() const { return path_; }
  /// When it was opened.
  int64_t size() const { return size_; }
  absl::StatusOr<std::string> read(int64_t begin, int64_t end) const;

 private:
  LargeFile(std::filesystem::path path, int64_t size) : path_(std::move(path)), size_(size) {}

  std::filesystem::path path_;
  int64_t size_;
};

}  // namespace lazuli
