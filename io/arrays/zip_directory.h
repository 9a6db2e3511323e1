// The directory of a zip archive, with Zip64. It says where each entry's bytes lie, so that a mapped file's can be used
// in place.
//
// No library serves here. libzip loads OpenSSL into every program, and Debian 12's minizip misreads entries beyond 2
// GiB.
#pragma once

#include <absl/status/statusor.h>

#include <cstdint>
#include <string_view>
#include <vector>

namespace lazuli {

struct ZipEntry {
  enum class Packing : uint8_t { kStored, kDeflated, kOther };

  std::string_view name;
  /// An encrypted entry is kOther.
  Packing packing = Packing::kStored;
  std::string_view packed;
  /// These two are of the unpacked bytes, as the directory declares them.
  uint64_t size = 0;
  uint32_t crc = 0;
};

/// The entries point into `archive`.
absl::StatusOr<std::vector<ZipEntry>> read_zip_directory(std::string_view archive);

}  // namespace lazuli
