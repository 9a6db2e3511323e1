#pragma once

#include <absl/status/statusor.h>

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <string_view>

#include "lazuli/base/file_bytes.h"
#include "lazuli/io/arrays/stored_tensor.h"

struct zip;
struct zip_source;

namespace lazuli {

inline bool looks_like_npz(std::string_view bytes) {
  return bytes.starts_with("PK\3\4") || bytes.starts_with("PK\5\6");
}

/// A zip archive of npy files, which are unpacked only when they are asked for.
class Npz {
 public:
  static absl::StatusOr<Npz> open(std::shared_ptr<const FileBytes> file);

  /// The index of each array, by its name without ".npy".
  const std::map<std::string, uint64_t>& entries() const { return entries_; }
  /// An entry that is not compressed stays where it is in the file. Any other is unpacked into memory.
  absl::StatusOr<StoredTensor> read(uint64_t index, Checksums checksums) const;

 private:
  /// The `size` bytes of an entry that is not compressed, or none if they cannot be found in the file.
  std::string_view locate(uint64_t index, uint64_t size) const;
  absl::StatusOr<StoredTensor> unpack(uint64_t index, uint64_t declared_size) const;

  std::shared_ptr<const FileBytes> file_;
  std::shared_ptr<zip> archive_;
  /// What the archive reads from. The archive owns it.
  zip_source* source_ = nullptr;
  std::map<std::string, uint64_t> entries_;
};

}  // namespace lazuli
