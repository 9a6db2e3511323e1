// Stockfish's plain format. A record is a line for each of `fen`, `move`, `score`, `ply` and `result`, and then a line
// `e`. Score and result are the mover's. A record belongs to the extent in which its `fen` line starts.
#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_split.h>
#include <absl/strings/strip.h>

#include <algorithm>
#include <optional>

#include "lazuli/chess/board/board.h"
#include "lazuli/chess/formats/labels.h"
#include "lazuli/chess/formats/lines.h"
#include "lazuli/chess/formats/text_line.h"

namespace lazuli::chess {
namespace {

struct KeyAndValue {
  absl::string_view key;
  absl::string_view value;
};

KeyAndValue split_plain_line(absl::string_view line) {
  line = absl::StripAsciiWhitespace(without_comment(line));
  const absl::string_view key = line.substr(0, line.find_first_of(" \t"));
  return {key, absl::StripLeadingAsciiWhitespace(line.substr(key.size()))};
}

/// Reads a move as UCI spells it. Castling may be the king's move by two files, or onto its rook.
absl::StatusOr<Move> read_uci_move(absl::string_view text, const Position& position) {
  if (text == "0000" || text == "(none)" || text == "a1a1") return Move();
  const auto square_at = [&](size_t at) {
    const bool is_square =
        at + 1 < text.size() && text[at] >= 'a' && text[at] <= 'h' && text[at + 1] >= '1' && text[at + 1] <= '8';
    return is_square ? 8 * (text[at + 1] - '1') + text[at] - 'a' : kNoSquare;
  };
  const int from = square_at(0);
  int to = square_at(2);
  const size_t promotion = text.size() == 5 ? absl::string_view("nbrq").find(absl::ascii_tolower(text[4])) : 0;
  if (from == kNoSquare || to == kNoSquare || text.size() > 5 || promotion == absl::string_view::npos)
    return invalid("the move must be like e2e4 or e7e8q, not %s", quote_start(text));

  const Board board(position);
  if (board.type_at(from) == kKing && std::abs(to - from) == 2) to = (from & 56) + (to > from ? 7 : 0);
  const Move move = board.move_to(from, to, static_cast<PieceType>(kKnight + promotion));
  if (board.is_legal(move) && (move.kind() == Move::kPromotion) == (text.size() == 5)) return move;
  return invalid("the move %s is not legal in its position", text);
}

absl::Status read_plain_field(const KeyAndValue& field, Position& position) {
  const auto [key, value] = field;
  int number = 0;
  const bool is_number = absl::SimpleAtoi(value, &number);
  if (key == "score")
    return position.has_score ? invalid("the record has two scores") : read_score(value, Side::kMover, position);
  if (key == "move") {
    LZ_ASSIGN_OR_RETURN(position.move, read_uci_move(value, position));
  } else if (key == "ply") {
    if (!is_number || number < 0) return invalid("the ply must be a whole number from 0, not %s", quote_start(value));
    position.ply = std::min(number, Position::kUnknownPly - 1);
  } else if (key == "result") {
    if (!is_number || number < -1 || number > 1)
      return invalid("the result must be -1, 0 or 1, not %s", quote_start(value));
    position.result = number + 1;
    position.has_result = true;
  } else {
    return invalid("expected move, score, ply, result or e, not %s", quote_start(key));
  }
  return absl::OkStatus();
}

/// Adds a line to the record that is `open`, or opens one.
absl::Status read_plain_line(const KeyAndValue& line, std::optional<Position>& open, std::vector<Position>& positions) {
  if (!open) {
    if (line.key != "fen") return invalid("a record starts with fen, not with %s", quote_start(line.key));
    LZ_ASSIGN_OR_RETURN(open, parse_fen({line.value.data(), line.value.size()}));
    open->has_score = open->has_result = false;
    return absl::OkStatus();
  }

  if (line.key != "e") return read_plain_field(line, *open);
  if (!open->has_score && !open->has_result) return invalid("the record has neither a score nor a result");
  positions.push_back(*std::exchange(open, std::nullopt));
  return absl::OkStatus();
}

absl::StatusOr<std::vector<Position>> decode_plain(const LargeFile& file, Extent extent) {
  constexpr int kLinesOfRecord = 6;
  LZ_ASSIGN_OR_RETURN(Lines lines, Lines::read(file, extent, kLinesOfRecord));

  std::vector<Position> positions;
  std::optional<Position> open;
  int64_t record_offset = 0;
  bool is_in_earlier_record = extent.begin > 0;
  while (lines.next()) {
    LZ_RETURN_IF_ERROR(lines.check_length());
    const KeyAndValue line = split_plain_line(lines.text());
    if (line.key == "fen" && !open) {
      if (!lines.is_in_extent()) break;
      is_in_earlier_record = false;
      record_offset = lines.offset();
    }
    if (line.key.empty() || is_in_earlier_record) continue;
    if (const absl::Status status = read_plain_line(line, open, positions); !status.ok()) return lines.at_line(status);
  }
  if (open) return lines.at_line(record_offset, invalid("it is cut off: this record has no line e"));
  return positions;
}

}  // namespace

absl::StatusOr<FormatReader> open_plain(const LargeFile& file) {
  return FormatReader{equal_extents(file.size()), decode_plain};
}

bool starts_like_plain(std::string_view text) {
  const absl::string_view lines = absl::StripPrefix({text.data(), text.size()}, "\xEF\xBB\xBF");
  for (const absl::string_view line : absl::StrSplit(lines, absl::ByAnyChar("\r\n"))) {
    const auto [key, value] = split_plain_line(line);
    if (!key.empty()) return key == "fen" && absl::StrContains(value, '/');
  }
  return false;
}

}  // namespace lazuli::chess
