// The bulletformat of the trainer bullet. Each record has 32 bytes, and its board is turned so that the mover plays up
// the board:
//
//   0: occupied squares   8: piece codes   24: score   26: result   27: the mover's king   28: the other king, flipped
#include "lazuli/chess/board.h"
#include "lazuli/chess/formats.h"

namespace lazuli::chess {
namespace {

/// Whether the piece on `square` has this code.
bool has_code_at(const Position& position, int square, int code) {
  if (square >= kNoSquare || (position.occupied & bit_of(square)) == 0) return false;

  // Codes are stored in the order of the squares, sixteen to a word.
  const int pieces_before = count_of(position.occupied & (bit_of(square) - 1));
  const uint64_t word = position.codes[pieces_before / 16];
  return static_cast<int>(word >> 4 * (pieces_before % 16) & 15) == code;
}

absl::Status read_record(std::string_view record, Position& position) {
  position.occupied = little_endian<uint64_t>(record, 0);
  position.codes = little_endian<std::array<uint64_t, 2>>(record, 8);
  position.score = little_endian<int16_t>(record, 24);
  const auto [result, own_king, other_king] = little_endian<std::array<uint8_t, 3>>(record, 26);

  LZ_RETURN_IF_ERROR(check_pieces(position, kKing));
  if (result > 2) return invalid("the result must be 0, 1 or 2, not %d", result);
  position.result = result;

  // The other king's square is stored as its own side sees it, and ^ 56 flips the ranks back.
  const bool has_own_king = has_code_at(position, own_king, kKing);
  if (has_own_king && has_code_at(position, other_king ^ 56, kKing + Position::kBlack)) return absl::OkStatus();
  return invalid("the kings are not on the squares that the record gives for them");
}

absl::StatusOr<std::vector<Extent>> cut_bulletformat(const LargeFile& file) {
  const int64_t rest = file.size() % kBulletformatBytes;
  if (rest == 0) return equal_extents(file.size());
  return at_offset(file.size() - rest,
                   invalid("it is cut off: a record has %d of its %d bytes", rest, kBulletformatBytes));
}

absl::StatusOr<std::vector<Position>> decode_bulletformat(const LargeFile& file, Extent extent) {
  LZ_ASSIGN_OR_RETURN(const std::string bytes, file.read(extent.begin, extent.end));
  std::vector<Position> positions(bytes.size() / kBulletformatBytes);
  int64_t offset = 0;
  for (Position& position : positions) {
    const absl::Status status = read_record({bytes.data() + offset, kBulletformatBytes}, position);
    if (!status.ok()) return at_offset(extent.begin + offset, status);
    offset += kBulletformatBytes;
  }
  return positions;
}

}  // namespace

FormatReader bulletformat_reader() { return {cut_bulletformat, decode_bulletformat}; }

}  // namespace lazuli::chess
