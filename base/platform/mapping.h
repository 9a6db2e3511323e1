// Files that are mapped into memory.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <system_error>
#include <utility>

#include "lazuli/base/platform/file.h"

namespace lazuli::platform {

/// The bytes of a file at an address. The system reads a page when it is touched, and may drop it again, so the file
/// may be larger than memory.
///
/// Closing the file, removing it, or renaming another over it leaves the mapping as it is. But what is written into the
/// file shows in the mapping, and touching a page that has been cut off the file raises a bus error.
class Mapping {
 public:
  enum class Access : uint8_t {
    kReadOnly,
    /// A page that is written to becomes this process's own copy, and the file never changes. No memory is set aside
    /// for those copies, but the whole mapping counts towards the limit of `ulimit -d`.
    kPrivateWritable,
  };

  Mapping() = default;
  Mapping(Mapping&& other) noexcept : bytes_(std::exchange(other.bytes_, {})) {}
  Mapping& operator=(Mapping&& other) noexcept {
    std::swap(bytes_, other.bytes_);
    return *this;
  }
  ~Mapping();

  /// Maps the first `size` bytes of a regular file that is open for reading. They start at a page.
  std::error_code map(const File& file, int64_t size, Access access);
  std::span<std::byte> bytes() const { return bytes_; }

 private:
  std::span<std::byte> bytes_;
};

/// Gives up the resident pages that lie wholly within `range`. They are read again if they are touched. The range has
/// to lie in a read-only Mapping: any other memory would lose its contents.
void release_mapped_pages(std::span<const std::byte> range);

}  // namespace lazuli::platform
