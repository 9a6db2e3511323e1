#pragma once

#include <absl/status/statusor.h>

#include <string>
#include <string_view>

#include "lazuli/base/platform/mapping.h"

namespace lazuli {

/// A temporary file without a name, which only grows. Any thread may read what has been appended.
class Spool {
 public:
  absl::Status open();

  int64_t size() const { return size_; }
  absl::Status append(std::string_view bytes);
  absl::StatusOr<std::string> read(int64_t offset, int64_t size) const;
  /// Maps what has been appended so far. The mapping may outlive this object.
  absl::StatusOr<platform::Mapping> map(platform::Mapping::Access access) const;

 private:
  absl::Status status_of_write(std::error_code failure) const;

  std::filesystem::path folder_;
  platform::File file_;
  int64_t size_ = 0;
};

}  // namespace lazuli
