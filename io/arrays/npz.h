#pragma once

#include <absl/status/statusor.h>

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "lazuli/device/tensor/array.h"

struct zip;

namespace lazuli {

inline bool looks_like_npz(std::string_view bytes) {
  return bytes.starts_with("PK\3\4") || bytes.starts_with("PK\5\6");
}

/// A zip archive of npy files, which are unpacked only when they are asked for. `bytes` outlive it.
class Npz {
 public:
  static absl::StatusOr<Npz> open(std::string_view bytes);

  /// The index of each array, by its name without ".npy".
  const std::map<std::string, uint64_t>& entries() const { return entries_; }
  absl::StatusOr<Array> read(uint64_t index, std::optional<DType> dtype) const;

 private:
  std::shared_ptr<zip> archive_;
  std::map<std::string, uint64_t> entries_;
};

}  // namespace lazuli
