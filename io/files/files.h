// Reading and writing the bytes of files, for formats of your own.
#pragma once

#include <absl/status/statusor.h>

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>
#include <utility>

namespace lazuli {

/// Reads a whole file, or a pipe to its end. An error starts with the path.
absl::StatusOr<std::string> read_file(const std::filesystem::path& path);

/// Writes a file whole or not at all: after a failure or a kill, the path still has its old contents. An error starts
/// with the path.
absl::Status write_file(const std::filesystem::path& path, std::string_view bytes);

/// A file that any thread may read in pieces, as a RecordSource does. It is opened anew for each piece, so a source can
/// have any number of them. Errors do not name the path, which is left to the caller.
class LargeFile {
 public:
  static absl::StatusOr<LargeFile> open(const std::filesystem::path& path);

  const std::filesystem::path& path() const { return path_; }
  /// The size that the file had when it was opened.
  int64_t size() const { return size_; }
  /// Reads the bytes [begin, end), which must lie within the file.
  absl::StatusOr<std::string> read(int64_t begin, int64_t end) const;

 private:
  LargeFile(std::filesystem::path path, int64_t size) : path_(std::move(path)), size_(size) {}

  std::filesystem::path path_;
  int64_t size_;
};

}  // namespace lazuli
