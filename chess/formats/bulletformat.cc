// The bulletformat of the trainer bullet. Each record has 32 bytes, and its board is turned so that the mover plays up
// the board:
//
//   0: occupied squares   8: piece codes   24: score   26: result   27: the mover's king   28: the other king, flipped
//
// bullet leaves the last three bytes unused. Lazuli marks a record that lacks its score or its result there.
#include "lazuli/chess/board/board.h"
#include "lazuli/chess/formats/readers.h"

namespace lazuli::chess {
namespace {

using SpareBytes = std::array<char, 3>;
constexpr size_t kSpareOffset = 29;
constexpr SpareBytes kLacksScore = {'L', 'Z', 's'};
constexpr SpareBytes kLacksResult = {'L', 'Z', 'r'};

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
  const auto spare = little_endian<SpareBytes>(record, kSpareOffset);
  position.has_score = spare != kLacksScore;
  position.has_result = spare != kLacksResult;

  // The other king's square is stored as its own side sees it, and ^ 56 flips the ranks back.
  const bool has_own_king = has_code_at(position, own_king, kKing);
  if (has_own_king && has_code_at(position, other_king ^ 56, kKing + Position::kBlack)) return absl::OkStatus();
  return invalid("the kings are not on the squares that the record gives for them");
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

absl::StatusOr<FormatReader> open_bulletformat(const LargeFile& file) {
  const int64_t rest = file.size() % kBulletformatBytes;
  if (rest == 0) return FormatReader{equal_extents(file.size()), decode_bulletformat};
  return at_offset(file.size() - rest,
                   invalid("it is cut off: a record has %d of its %d bytes", rest, kBulletformatBytes));
}

int count_valid_bulletformat(std::string_view start) {
  int count = 0;
  for (Position position; std::ssize(start) >= kBulletformatBytes && read_record(start, position).ok(); ++count)
    start.remove_prefix(kBulletformatBytes);
  return count;
}

void append_bulletformat(const Position& position, std::string& bytes) {
  // Turn the board for Black, and swap the colours.
  const int flip = position.black_to_move ? 56 : 0;
  uint64_t occupied = 0;
  std::array<uint8_t, 64> code_at = {};
  std::array<uint8_t, 2> kings = {};
  position.for_each_piece([&](const Piece& piece) {
    const bool is_theirs = piece.black != position.black_to_move;
    const int square = piece.square ^ flip;
    occupied |= bit_of(square);
    code_at[square] = piece.type + (is_theirs ? Position::kBlack : 0);
    if (piece.type == kKing) kings[is_theirs] = is_theirs ? square ^ 56 : square;
  });

  SpareBytes spare = {};
  if (!position.has_score) spare = kLacksScore;
  if (!position.has_result) spare = kLacksResult;

  const auto append = [&](const auto& value) { bytes.append(reinterpret_cast<const char*>(&value), sizeof value); };
  append(occupied);
  append(pack_codes(occupied, code_at));
  append(position.score);
  append(uint8_t{position.result});
  append(kings);
  append(spare);
}

}  // namespace lazuli::chess
