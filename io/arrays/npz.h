#pragma once

#include <absl/status/statusor.h>

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <string_view>

#include "lazuli/base/file_bytes.h"
#include "lazuli/io/arrays/stored_tensor.h"

namespace lazuli {

inline bool looks_like_npz(std::string_view bytes) {
  return bytes.starts_with("PK\3\4") || bytes.starts_with("PK\5\6");
}

/// A zip archive of npy files, which are unpacked only when they are asked for.
class Npz {
 public:
  static absl::StatusOr<Npz> open(std::shared_ptr<const FileBytes> file);

  /// The place of each array in the directory, by its name without ".npy".
  const std::map<std::string, uint64_t>& entries() const { return entries_; }
  /// An entry that is not compressed stays where it is in the file. Any other is unpacked into memory.
  absl::StatusOr<StoredTensor> read(uint64_t place, Checksums checksums) const;

 private:
  struct Archive;

  /// Reads the entry that is open.
  absl::StatusOr<StoredTensor> unpack(uint64_t declared_size, uint64_t checksum) const;

  std::shared_ptr<Archive> archive_;
  std::map<std::string, uint64_t> entries_;
};

}  // namespace lazuli
