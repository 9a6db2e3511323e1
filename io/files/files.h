// Reading and writing the bytes of files, for formats of your own.
#pragma once

#include <absl/status/statusor.h>

#include <cstdint>
#include <filesystem>
#include <memory>
#include <string>
#include <string_view>
#include <utility>

#include "lazuli/base/file_bytes.h"

namespace lazuli {

/// Reads a whole file, or a pipe to its end. An error starts with the path.
absl::StatusOr<std::string> read_file(const std::filesystem::path& path);

/// The same, but a large file is mapped.
absl::StatusOr<std::shared_ptr<const FileBytes>> open_file_bytes(
    const std::filesystem::path& path, FileBytes::Access access = FileBytes::Access::kReadOnly);

/// Writes a file whole or not at all: after a failure or a kill, the path still has its old contents. An error starts
/// with the path.
absl::Status write_file(const std::filesystem::path& path, std::string_view bytes);

class Spool;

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
  friend class Unpacker;

  LargeFile(std::filesystem::path path, int64_t size) : path_(std::move(path)), size_(size) {}

  std::filesystem::path path_;
  int64_t size_;
  /// If set, the bytes are not at the path, but in this temporary file from `spool_offset_` on.
  std::shared_ptr<const Spool> spool_;
  int64_t spool_offset_ = 0;
};

/// Makes a LargeFile of what cannot be read in pieces, by copying it into a temporary file. That file has no name, lies
/// in $TMPDIR, and lasts as long as any of the LargeFiles. Errors do not name the path.
class Unpacker {
 public:
  /// Opens a file or a pipe, and decompresses it if it is gzip, xz or zstd. Any other regular file is not copied. The
  /// path "-" stands for the standard input.
  absl::StatusOr<LargeFile> open(const std::filesystem::path& path);
  /// The UTF-8 form of UTF-16 text that starts with a byte-order mark.
  absl::StatusOr<LargeFile> from_utf16(const LargeFile& file);

 private:
  /// A file whose bytes are those that are appended to the spool from now on.
  absl::StatusOr<LargeFile> start_copy(const std::filesystem::path& path);
  absl::Status append_to(LargeFile& copy, std::string_view bytes);

  std::shared_ptr<Spool> spool_;
};

}  // namespace lazuli
