#include <absl/strings/ascii.h>
#include <absl/strings/escaping.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_split.h>

#include <algorithm>
#include <span>

#include "lazuli/base/status.h"
#include "lazuli/base/text.h"
#include "lazuli/chess/board/board.h"

namespace lazuli::chess {
namespace {

constexpr uint8_t kEmpty = 255;
using Squares = std::array<uint8_t, 64>;

/// What a character in a FEN's board stands for: a piece on one square, or a run of empty squares. These are looked up
/// in a table, since branches on such text would be mispredicted.
struct Letter {
  /// How many squares it covers, or 0 if the character is not valid.
  uint8_t squares;
  uint8_t code;
};

constexpr std::array<Letter, 256> kLetters = [] {
  std::array<Letter, 256> letters = {};
  for (uint8_t count = 1; count <= 8; ++count) letters['0' + count] = {count, kEmpty};
  for (uint8_t type = kPawn; type <= kKing; ++type) {
    letters["PNBRQK"[type]] = {1, type};
    letters["pnbrqk"[type]] = {1, static_cast<uint8_t>(type + Position::kBlack)};
  }
  return letters;
}();

absl::StatusOr<Squares> read_squares(absl::string_view field) {
  Squares squares;
  squares.fill(kEmpty);
  int rank = 8;
  for (const absl::string_view row : absl::StrSplit(field, '/')) {
    if (rank-- == 0) return invalid("it has more than 8 ranks");
    size_t file = 0;
    for (const char letter : row) {
      const auto [count, code] = kLetters[static_cast<uint8_t>(letter)];
      if (count == 0) return invalid("'%s' is no piece", absl::CHexEscape({&letter, 1}));
      squares[8 * rank + file % 8] = code;
      file += count;
    }
    if (file != 8) return invalid("rank %d does not have 8 squares", rank + 1);
  }
  if (rank != 0) return invalid("it has %d ranks, not 8", 8 - rank);
  return squares;
}

/// Gives each rook that the FEN's castling field names the code kCastlingRook. A to H name a rook by its file, as in
/// Chess960. K and Q stand for the outermost rook on their side of the king. Black's letters are in lower case.
absl::Status mark_castling_rooks(absl::string_view field, Squares& squares) {
  for (const char letter : field == "-" ? "" : field) {
    const int side = letter >= 'a' ? Position::kBlack : 0;
    const int name = side == 0 ? letter : letter - 'a' + 'A';
    const bool names_file = name >= 'A' && name <= 'H';
    if (!names_file && name != 'K' && name != 'Q')
      return invalid("%s are no castling rights", quote(std::string(field)));

    const std::span rank = std::span(squares).subspan(side == 0 ? 0 : 56, 8);
    int file = name - 'A';
    if (!names_file) {
      // Search from the corner inwards, and stop at the first rook or at the king.
      const bool is_kingside = name == 'K';
      const auto ends_search = [&] { return rank[file] == side + kRook || rank[file] == side + kKing; };
      file = is_kingside ? 7 : 0;
      for (int steps = 0; steps < 7 && !ends_search(); ++steps) file += is_kingside ? -1 : 1;
    }
    if (rank[file] == side + kRook) rank[file] = side + Position::kCastlingRook;
  }
  return absl::OkStatus();
}

absl::StatusOr<Position> read_fen(absl::string_view fen) {
  // Split the text into its six fields. Those that are missing keep these defaults.
  std::array<absl::string_view, 6> fields = {"", "", "-", "-", "0", ""};
  for (absl::string_view& field : fields) {
    fen = absl::StripLeadingAsciiWhitespace(fen);
    if (fen.empty()) break;
    field = fen.substr(0, std::ranges::find_if(fen, absl::ascii_isspace) - fen.begin());
    fen.remove_prefix(field.size());
  }
  if (!absl::StripLeadingAsciiWhitespace(fen).empty()) return invalid("it has more than 6 fields");

  const auto& [board, mover, castling, en_passant, clock, number] = fields;
  LZ_ASSIGN_OR_RETURN(Squares squares, read_squares(board));
  if (mover != "w" && mover != "b")
    return invalid("the side to move must be w or b, not %s", quote(std::string(mover)));
  LZ_RETURN_IF_ERROR(mark_castling_rooks(castling, squares));

  Position position = {.black_to_move = mover == "b"};
  for (int square = 0; square < 64; ++square) position.occupied |= (squares[square] == kEmpty ? 0UL : 1UL) << square;
  position.codes = pack_codes(position.occupied, squares);
  LZ_RETURN_IF_ERROR(check_pieces(position));

  if (en_passant != "-") {
    if (en_passant.size() != 2 || en_passant[0] < 'a' || en_passant[0] > 'h' ||
        (en_passant[1] != '3' && en_passant[1] != '6'))
      return invalid("%s is no en-passant square", quote(std::string(en_passant)));
    position.en_passant = 8 * (en_passant[1] - '1') + en_passant[0] - 'a';
  }

  // The half-move clock is only checked. The full-move number counts from 1, and gives the ply.
  uint32_t counter = 0;
  if (!absl::SimpleAtoi(clock, &counter) || (!number.empty() && !absl::SimpleAtoi(number, &counter)))
    return invalid("its last two fields must be whole numbers");
  if (!number.empty()) position.ply = ply_of_move_number(counter, position.black_to_move);
  return position;
}

}  // namespace

absl::StatusOr<Position> parse_fen(std::string_view fen) {
  absl::StatusOr<Position> position = read_fen({fen.data(), fen.size()});
  return position.ok() ? position : within("the FEN " + quote(fen.substr(0, 120)), position.status());
}

}  // namespace lazuli::chess
