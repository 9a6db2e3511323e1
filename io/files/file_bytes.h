// The bytes of a file at an address, whatever its size.
#pragma once

#include <absl/status/statusor.h>

#include <cstdint>
#include <filesystem>
#include <memory>
#include <string>
#include <string_view>

#include "lazuli/base/platform/mapping.h"

namespace lazuli {

/// A large file is mapped, so it may exceed memory. A small one is read, which makes it independent of what happens to
/// the file afterwards, and so is a pipe or a file that cannot be mapped. Errors start with the path.
class FileBytes {
 public:
  using Access = platform::Mapping::Access;

  static constexpr int64_t kMinMappedBytes = int64_t{16} << 20;

  static absl::StatusOr<std::shared_ptr<const FileBytes>> open(const std::filesystem::path& path,
                                                               Access access = Access::kReadOnly);
  /// The mapped file that `owner` keeps alive, if it shares its ownership with a result of open(). Otherwise null.
  static const FileBytes* mapped_behind(const std::shared_ptr<const void>& owner);

  std::string_view bytes() const;
  bool is_read_only() const { return access_ == Access::kReadOnly; }

  /// Fails if a mapped file has been written to since it was opened, after which bytes() must not be touched. Removing
  /// the file, or renaming another over it, does no harm.
  absl::Status check_unchanged() const;

 private:
  FileBytes() = default;

  /// Returns whether it has mapped the file.
  bool map_if_large(const std::filesystem::path& path);

  Access access_ = Access::kReadOnly;
  std::string contents_;
  platform::Mapping mapping_;
  /// Where the mapped file is, and how it was when it was opened.
  std::filesystem::path path_;
  platform::FileInfo info_;
};

}  // namespace lazuli
