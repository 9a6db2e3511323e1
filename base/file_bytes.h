// The bytes of a file at an address, whatever its size.
#pragma once

#include <absl/status/status.h>

#include <cstdint>
#include <filesystem>
#include <memory>
#include <string>
#include <string_view>

#include "lazuli/base/platform/mapping.h"

namespace lazuli {

/// A large file is mapped, so it may exceed memory. A small one is read, which makes it independent of what happens to
/// the file afterwards, and so is a pipe or a file that cannot be mapped.
class FileBytes {
 public:
  using Access = platform::Mapping::Access;

  static constexpr int64_t kMinMappedBytes = int64_t{16} << 20;

  /// Null if the file has to be read instead.
  static std::shared_ptr<const FileBytes> map_if_large(const std::filesystem::path& path, Access access);
  explicit FileBytes(std::string contents) : contents_(std::move(contents)) {}

  /// The mapped file that `owner` keeps alive, if it shares its ownership with a result of map_if_large(). Otherwise
  /// null.
  static const FileBytes* mapped_behind(const std::shared_ptr<const void>& owner);

  std::string_view bytes() const;
  bool is_read_only() const { return access_ == Access::kReadOnly; }

  /// Gives up the resident pages of a read-only mapping.
  void release_pages() const {
    if (is_read_only()) platform::release_mapped_pages(mapping_.bytes());
  }

  /// Fails if a mapped file has been written to since it was opened, after which bytes() must not be touched. Removing
  /// the file, or renaming another over it, does no harm.
  absl::Status check_unchanged() const;

 private:
  Access access_ = Access::kReadOnly;
  std::string contents_;
  platform::Mapping mapping_;
  /// Where the mapped file is, and how it was when it was opened.
  std::filesystem::path path_;
  platform::FileInfo info_;
};

}  // namespace lazuli
