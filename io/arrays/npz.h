#pragma once

#include <absl/status/statusor.h>

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <string_view>

#include "lazuli/base/file_bytes.h"
#include "lazuli/io/arrays/stored_tensor.h"
#include "lazuli/io/arrays/zip_directory.h"

namespace lazuli {

inline bool looks_like_npz(std::string_view bytes) {
  return bytes.starts_with("PK\3\4") || bytes.starts_with("PK\5\6");
}

/// A zip archive of npy files, which are unpacked only when they are asked for.
class Npz {
 public:
  static absl::StatusOr<Npz> open(std::shared_ptr<const FileBytes> file);

  /// By their names without ".npy".
  const std::map<std::string, ZipEntry>& entries() const { return entries_; }
  /// An entry that is not compressed stays where it is in the file. Any other is unpacked into memory.
  absl::StatusOr<StoredTensor> read(const ZipEntry& entry, Checksums checksums) const;

 private:
  std::shared_ptr<const FileBytes> file_;
  std::map<std::string, ZipEntry> entries_;
};

}  // namespace lazuli
