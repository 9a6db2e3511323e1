// Viriformat, which stores whole games. A game is a board of 32 bytes, then pairs of a move and White's score, and then
// four zero bytes.
#include <algorithm>

#include "lazuli/chess/board/board.h"
#include "lazuli/chess/formats/readers.h"

namespace lazuli::chess {
namespace {

constexpr size_t kGameBoardBytes = 32;
constexpr size_t kGameMoveBytes = 4;

/// The end of the game that starts at `start`, or 0 if `bytes` end first.
size_t end_of_game(std::string_view bytes, size_t start) {
  for (size_t at = start + kGameBoardBytes; at + kGameMoveBytes <= bytes.size(); at += kGameMoveBytes) {
    if (little_endian<uint32_t>(bytes, at) == 0) return at + kGameMoveBytes;
  }
  return 0;
}

/// Nothing marks the start of a game, so this reads the whole file.
absl::StatusOr<std::vector<Extent>> cut_viriformat(const LargeFile& file) {
  std::vector<Extent> extents;
  for (int64_t begin = 0; begin < file.size(); begin = extents.back().end) {
    const int64_t end = std::min(begin + kExtentBytes, file.size());
    LZ_ASSIGN_OR_RETURN(const std::string bytes, file.read(begin, end));
    size_t whole = 0;
    while (const size_t next = end_of_game(bytes, whole)) whole = next;
    if (whole == 0) {
      return at_offset(begin, end == file.size() ? invalid("it is cut off: a game has no end")
                                                 : invalid("a game is longer than %d bytes", kExtentBytes));
    }
    extents.push_back({begin, begin + static_cast<int64_t>(whole)});
  }
  return extents;
}

/// Reads the board that starts a game. The position's result is from White's side, as in the file. By byte offset:
///
///   0: occupied squares   8: piece codes   24: the en-passant square, plus 128 if Black is to move
///   26: the full-move number   30: the result
absl::StatusOr<Position> read_game_board(std::string_view game) {
  Position position = {.occupied = little_endian<uint64_t>(game, 0),
                       .codes = little_endian<std::array<uint64_t, 2>>(game, 8)};
  LZ_RETURN_IF_ERROR(check_pieces(position));

  const auto state = little_endian<uint8_t>(game, 24);
  position.black_to_move = state >= 128;
  position.en_passant = state & 127;
  if (position.en_passant > kNoSquare) return invalid("%d is no en-passant square", position.en_passant);
  position.ply = ply_of_move_number(little_endian<uint16_t>(game, 26), position.black_to_move);

  const auto result = little_endian<uint8_t>(game, 30);
  if (result > 2) return invalid("the result must be 0, 1 or 2, not %d", result);
  position.result = result;
  return position;
}

/// Plays a game through, and appends the position before each move. `offset` is where the game lies in its file.
absl::Status read_game(std::string_view game, int64_t offset, std::vector<Position>& positions) {
  const absl::StatusOr<Position> start = read_game_board(game);
  if (!start.ok()) return at_offset(offset, start.status());
  Board board(*start);
  for (size_t at = kGameBoardBytes; at + kGameMoveBytes < game.size(); at += kGameMoveBytes) {
    const auto bits = little_endian<uint16_t>(game, at);
    const int score = little_endian<int16_t>(game, at + 2);

    // The file packs a move as Move does.
    const Move move(bits & 63, bits >> 6 & 63, static_cast<Move::Kind>(bits >> 14),
                    static_cast<PieceType>(kKnight + (bits >> 12 & 3)));

    Position& position = positions.emplace_back(board.position());
    position.move = move;
    position.score = static_cast<int16_t>(position.black_to_move ? std::min(-score, INT16_MAX) : score);
    position.result = position.black_to_move ? 2 - start->result : start->result;
    if (!board.play_if_legal(move)) return at_offset(offset + static_cast<int64_t>(at), illegal(move));
  }
  return absl::OkStatus();
}

absl::StatusOr<std::vector<Position>> decode_viriformat(const LargeFile& file, Extent extent) {
  LZ_ASSIGN_OR_RETURN(const std::string bytes, file.read(extent.begin, extent.end));
  std::vector<Position> positions;
  positions.reserve(bytes.size() / kGameMoveBytes);
  for (size_t start = 0, end = 0; start < bytes.size(); start = end) {
    const int64_t offset = extent.begin + static_cast<int64_t>(start);
    end = end_of_game(bytes, start);
    if (end == 0) return at_offset(offset, invalid("it has changed since it was opened"));
    LZ_RETURN_IF_ERROR(read_game(std::string_view(bytes).substr(start, end - start), offset, positions));
  }
  return positions;
}

}  // namespace

absl::StatusOr<FormatReader> open_viriformat(const LargeFile& file) {
  LZ_ASSIGN_OR_RETURN(std::vector<Extent> extents, cut_viriformat(file));
  return FormatReader{std::move(extents), decode_viriformat};
}

int count_valid_viriformat(std::string_view start) {
  if (start.size() < kGameBoardBytes + kGameMoveBytes) return 0;
  const size_t end = end_of_game(start, 0);
  std::vector<Position> positions;
  const bool is_legal = read_game(end > 0 ? start.substr(0, end) : start, 0, positions).ok();
  // An illegal move has left its position, and the end of a game counts as one more valid item.
  return std::max(0, static_cast<int>(positions.size()) + (is_legal ? (end > 0 ? 1 : 0) : -1));
}

}  // namespace lazuli::chess
