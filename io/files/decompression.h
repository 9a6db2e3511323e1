// gzip, xz and zstd behind one interface.
#pragma once

#include <absl/status/statusor.h>

#include <memory>
#include <span>
#include <string_view>

namespace lazuli {

class Decompressor {
 public:
  /// Null unless `start` has the magic number of one of the formats.
  static std::unique_ptr<Decompressor> for_file(std::string_view start);
  virtual ~Decompressor() = default;

  /// Takes bytes off the front of `input`, and fills `output` from its front, which it also takes off. An empty `input`
  /// stands for the end of the file. Returns whether the data may end here. Streams that were joined are read as one.
  virtual absl::StatusOr<bool> decompress(std::string_view& input, std::span<char>& output) = 0;
};

}  // namespace lazuli
