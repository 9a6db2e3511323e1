// An open file to read from, and the errors of the operating system as a Status.
#pragma once

#include <absl/status/statusor.h>

#include <filesystem>
#include <span>
#include <string_view>
#include <system_error>

#include "lazuli/base/platform/file.h"

namespace lazuli {

/// Returns OK if there is no `failure`, and otherwise the error "cannot ACTION: REASON".
absl::Status status_of_call(const char* action, std::error_code failure);

/// Refuses the contents of a file that is empty, or is the pointer that Git LFS leaves in its place.
absl::Status check_is_not_placeholder(std::string_view bytes);

/// Errors do not name the path, which is left to the caller.
class InputFile {
 public:
  /// Opens a file that can be read at any offset, which rules out a pipe.
  static absl::StatusOr<InputFile> open(const std::filesystem::path& path);

  /// The size that the file had when it was opened.
  int64_t size() const { return size_; }
  /// Fills all of `bytes`, or fails.
  absl::Status read_at(int64_t offset, std::span<char> bytes) const;

 private:
  platform::File file_;
  int64_t size_ = 0;
};

}  // namespace lazuli
