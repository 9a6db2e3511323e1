#include "lazuli/chess/formats/text_line.h"

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/str_split.h>
#include <absl/strings/strip.h>

#include <algorithm>

#include "lazuli/chess/board/board.h"
#include "lazuli/chess/formats/labels.h"
#include "lazuli/chess/formats/lines.h"

namespace lazuli::chess {
namespace {

absl::StatusOr<Position> unlabelled_position(absl::string_view fen) {
  LZ_ASSIGN_OR_RETURN(Position position, parse_fen({fen.data(), fen.size()}));
  position.has_score = position.has_result = false;
  return position;
}

absl::string_view first_word(absl::string_view text) {
  return text.substr(0, std::ranges::find_if(text, absl::ascii_isspace) - text.begin());
}

/// Takes the FEN off the front of `line`: up to four fields, and then up to two counters.
absl::string_view take_fen(absl::string_view& line) {
  const char* const begin = line.data();
  const char* end = begin;
  for (int field = 0; field < 6; ++field) {
    const absl::string_view word = first_word(line);
    const absl::string_view bare = word.substr(0, word.find_first_of(";[\""));
    if (bare.empty() || (field >= 4 && !std::ranges::all_of(bare, absl::ascii_isdigit))) break;
    end = bare.data() + bare.size();
    line = absl::StripLeadingAsciiWhitespace(line.substr(bare.size()));
  }
  return {begin, static_cast<size_t>(end - begin)};
}

/// The operations of an EPD line, each with its opcode first. There are none unless one is a label, ce or c9.
Cells epd_operations(absl::string_view line) {
  if (!absl::StrContains(line, "ce") && !absl::StrContains(line, "c9")) return {};
  take_fen(line);
  const Cells operations = split_cells(line, ';');
  const auto is_label = [](absl::string_view operation) {
    return first_word(operation) == "ce" || first_word(operation) == "c9";
  };
  return std::ranges::any_of(operations, is_label) ? operations : Cells();
}

/// The score `ce` is the mover's, and the result `c9` is White's.
absl::StatusOr<Position> read_epd(absl::string_view line, const Cells& operations) {
  LZ_ASSIGN_OR_RETURN(Position position, unlabelled_position(take_fen(line)));
  for (const absl::string_view operation : operations) {
    const absl::string_view opcode = first_word(operation);
    const absl::string_view operand = absl::StripLeadingAsciiWhitespace(operation.substr(opcode.size()));
    if (opcode == "ce") {
      LZ_RETURN_IF_ERROR(read_score(operand, Side::kMover, position));
    } else if (opcode == "c9") {
      LZ_RETURN_IF_ERROR(read_result(operand, position));
    } else if (uint32_t number = 0; opcode == "fmvn" && absl::SimpleAtoi(operand, &number)) {
      position.ply = ply_of_move_number(number, position.black_to_move);
    }
  }
  return position;
}

/// The cells of a line whose labels follow its FEN after spaces, as in `FEN [1.0]` and `FEN [1.0] 35`.
absl::StatusOr<Cells> cells_between_spaces(absl::string_view line) {
  Cells cells = {take_fen(line)};
  const std::vector<absl::string_view> fields = absl::StrSplit(cells[0], absl::ByAnyChar(" \t"), absl::SkipEmpty());
  if (fields.size() == 5 && !line.empty())
    return invalid(
        "%s could be the FEN's half-move clock or the score. Give the FEN both counters, or put | between the labels",
        fields[4]);

  while (!line.empty()) {
    const size_t closing = line.front() == '[' ? line.find(']') : absl::string_view::npos;
    cells.push_back(closing != absl::string_view::npos ? line.substr(0, closing + 1) : first_word(line));
    line = absl::StripLeadingAsciiWhitespace(line.substr(cells.back().size()));
  }
  return cells;
}

absl::Status expected_other_form(absl::string_view line) {
  return invalid("expected FEN | score | result, FEN [result], or EPD with ce or c9, not %s", quote_start(line));
}

absl::StatusOr<Position> read_cells(absl::string_view line, Cells cells) {
  if (cells.size() < 2 || cells.size() > 3) return expected_other_form(line);
  LZ_ASSIGN_OR_RETURN(Position position, unlabelled_position(cells[0]));

  if (cells.size() == 2) {
    // A lone 1 or 0 could be either label, and a lone score could be a line that has lost its end.
    int number = 0;
    if (absl::SimpleAtoi(cells[1], &number) || !read_result(cells[1], position).ok()) {
      return invalid("%s. If the file has only one label, give it a header such as fen,score or fen,result",
                     expected_other_form(line).message());
    }
    return position;
  }

  if (absl::StartsWith(cells[1], "[")) std::swap(cells[1], cells[2]);
  LZ_RETURN_IF_ERROR(read_score(cells[1], Side::kWhite, position));
  LZ_RETURN_IF_ERROR(read_result(cells[2], position));
  return position;
}

absl::StatusOr<Position> read_unquoted_line(absl::string_view line) {
  if (const Cells operations = epd_operations(line); !operations.empty()) return read_epd(line, operations);
  Cells cells = split_cells(line, separator_of(line));
  if (cells.size() == 1) {
    LZ_ASSIGN_OR_RETURN(cells, cells_between_spaces(cells[0]));
  }
  absl::StatusOr<Position> position = read_cells(line, cells);
  if (position.ok() || !absl::StrContains(line, ';')) return position;

  absl::string_view after_fen = line;
  take_fen(after_fen);
  const bool is_unlabelled_epd = !after_fen.empty() && absl::ascii_islower(after_fen[0]);
  return is_unlabelled_epd ? expected_other_form(line) : position;
}

}  // namespace

absl::string_view without_comment(absl::string_view line, bool may_start_with_score) {
  for (size_t at = line.find('#'); at != absl::string_view::npos; at = line.find('#', at + 1)) {
    const absl::string_view before = line.substr(0, at);
    const absl::string_view number = absl::StripPrefix(absl::StripPrefix(line.substr(at + 1), "-"), "+");
    const bool could_be_mate = !number.empty() && absl::ascii_isdigit(number[0]);

    // A spreadsheet puts a comment in quotes if it has a comma.
    const bool starts_line = absl::StripAsciiWhitespace(absl::StripSuffix(before, "\"")).empty();
    if (starts_line && !(could_be_mate && may_start_with_score)) return {};
    const bool is_quoted = std::ranges::count(before, '"') % 2 == 1;
    if (!starts_line && !could_be_mate && !is_quoted && absl::ascii_isspace(before.back())) return before;
  }
  return line;
}

absl::StatusOr<Position> read_text_line(absl::string_view line) {
  // A spreadsheet puts quotes around a line that it has not taken apart, or around each operation of an EPD line that
  // has quotes itself. It doubles those.
  const bool is_one_cell = line.front() == '"' && split_cells(line, separator_of(line)).size() == 1;
  if (is_one_cell || absl::StrContains(line, "c9 \"\"")) {
    const std::string unquoted = absl::StrReplaceAll(line, {{"\"\"", "\""}, {"\"", ""}});
    return read_unquoted_line(absl::StripAsciiWhitespace(unquoted));
  }
  return read_unquoted_line(line);
}

absl::StatusOr<Position> read_table_row(absl::string_view line, const Header& header) {
  Cells cells = split_cells(line, header.separator);
  if (cells.size() > header.columns)
    return invalid("it has %d cells, but the header has %d: %s", cells.size(), header.columns, quote_start(line));
  cells.resize(header.columns);

  LZ_ASSIGN_OR_RETURN(Position position, unlabelled_position(cells[header.fen]));
  if (header.score) LZ_RETURN_IF_ERROR(read_score(cells[*header.score], Side::kWhite, position));
  if (header.result) LZ_RETURN_IF_ERROR(read_result(cells[*header.result], position));
  return position;
}

}  // namespace lazuli::chess
