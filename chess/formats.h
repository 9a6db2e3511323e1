// The readers of the position formats. Errors name a line or an offset, and the caller adds the file.
#pragma once

#include <absl/status/statusor.h>

#include <bit>
#include <cstring>
#include <string_view>
#include <vector>

#include "lazuli/base/status.h"
#include "lazuli/chess/position.h"
#include "lazuli/io/files/files.h"

namespace lazuli::chess {

/// Bytes of a file that can be decoded on their own.
struct Extent {
  int64_t begin = 0;
  int64_t end = 0;
};

/// The usual size of an extent. How files are cut decides the order of a shuffled run, so changing this would
/// invalidate the position in the data that checkpoints hold.
inline constexpr int64_t kExtentBytes = 1 << 19;

/// A format is two functions: `cut` divides a file into extents, and `decode` reads the positions of one.
struct FormatReader {
  absl::StatusOr<std::vector<Extent>> (*cut)(const LargeFile& file);
  absl::StatusOr<std::vector<Position>> (*decode)(const LargeFile& file, Extent extent);
};

FormatReader text_reader();
FormatReader bulletformat_reader();
FormatReader viriformat_reader();
FormatReader binpack_reader();

inline constexpr int64_t kBulletformatBytes = 32;
/// The score with which binpack marks a position that has none.
inline constexpr int16_t kNoScore = 32002;

inline std::vector<Extent> equal_extents(int64_t size) {
  std::vector<Extent> extents;
  for (int64_t begin = 0; begin < size; begin += kExtentBytes)
    extents.push_back({begin, std::min(begin + kExtentBytes, size)});
  return extents;
}

inline absl::Status at_offset(int64_t offset, const absl::Status& status) {
  return within(formatted("offset %d", offset), status);
}

inline absl::Status illegal(Move move) {
  return invalid("the move %c%d%c%d is not legal in its position", 'a' + move.from() % 8, 1 + move.from() / 8,
                 'a' + move.to() % 8, 1 + move.to() / 8);
}

/// The caller has checked that the bytes are there.
template <typename T>
T little_endian(std::string_view bytes, size_t offset) {
  static_assert(std::endian::native == std::endian::little);
  T value;
  std::memcpy(&value, bytes.data() + offset, sizeof value);
  return value;
}

}  // namespace lazuli::chess
