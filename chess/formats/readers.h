// The readers of the position formats. Errors name a line or an offset, and the caller adds the file.
#pragma once

#include <absl/status/statusor.h>

#include <bit>
#include <cstring>
#include <functional>
#include <string_view>
#include <vector>

#include "lazuli/base/status.h"
#include "lazuli/chess/board/position.h"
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

/// A file that has been cut into extents, and the function that reads the positions of one.
struct FormatReader {
  std::vector<Extent> extents;
  std::function<absl::StatusOr<std::vector<Position>>(const LargeFile& file, Extent extent)> decode;
};

absl::StatusOr<FormatReader> open_text(const LargeFile& file);
absl::StatusOr<FormatReader> open_bulletformat(const LargeFile& file);
absl::StatusOr<FormatReader> open_viriformat(const LargeFile& file);
absl::StatusOr<FormatReader> open_binpack(const LargeFile& file);
absl::StatusOr<FormatReader> open_plain(const LargeFile& file);

/// These two formats have no magic number. This counts the valid records, or the legal moves of the first game, that
/// `start` begins with.
int count_valid_bulletformat(std::string_view start);
int count_valid_viriformat(std::string_view start);
/// Whether the first line of this text that is no comment starts a record of the plain format.
bool starts_like_plain(std::string_view text);

void append_bulletformat(const Position& position, std::string& bytes);

inline constexpr int64_t kBulletformatBytes = 32;
/// The score with which Stockfish's formats mark a position that has none.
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

/// The integer that 1, 2 or 4 bytes hold.
inline int32_t signed_little_endian(std::string_view bytes) {
  if (bytes.size() == 1) return little_endian<int8_t>(bytes, 0);
  return bytes.size() == 2 ? little_endian<int16_t>(bytes, 0) : little_endian<int32_t>(bytes, 0);
}

}  // namespace lazuli::chess
