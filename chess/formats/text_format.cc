// Text with a position on each line: labels between separators or after spaces, a table with a header, or EPD.
#include <absl/strings/ascii.h>
#include <absl/strings/match.h>

#include <algorithm>
#include <bitset>

#include "lazuli/chess/formats/lines.h"
#include "lazuli/chess/formats/text_line.h"

namespace lazuli::chess {
namespace {

/// What stands before the first position.
struct Preamble {
  std::optional<Header> header;
  /// The lines that start before this offset are titles.
  int64_t start = 0;
};

/// A spreadsheet saves an empty row as its separators.
bool is_blank(absl::string_view line) { return line.find_first_not_of(" \t\n\v\f\r,;|\"") == absl::string_view::npos; }

bool has_board(absl::string_view line) { return std::ranges::count(line, '/') >= 7; }

absl::StatusOr<Preamble> read_preamble(const LargeFile& file) {
  LZ_ASSIGN_OR_RETURN(Lines lines, Lines::read(file, {0, std::min(kExtentBytes, file.size())}));
  Preamble preamble;
  absl::Status bad_header;  // It is only a title if a good header follows.
  while (lines.next() && lines.is_in_extent()) {
    LZ_RETURN_IF_ERROR(lines.check_length());
    const absl::string_view whole = lines.text_with_spaces();
    const bool numbers_its_rows = absl::StartsWith(whole, "#,") || absl::StartsWith(whole, "#;");
    const absl::string_view line = numbers_its_rows ? whole : without_comment(whole);
    if (has_board(line)) break;

    // A hint for spreadsheets, or the titles of the form that lines have without a header.
    if (absl::StartsWith(line, "sep=") || absl::EqualsIgnoreCase(lines.text(), "fen score result"))
      preamble.start = lines.offset() + 1;

    const absl::StatusOr<std::optional<Header>> header = read_header(line);
    if (header.ok() && *header) return Preamble{*header, lines.offset()};
    if (!header.ok() && bad_header.ok()) bad_header = lines.at_line(header.status());
  }
  LZ_RETURN_IF_ERROR(bad_header);
  return preamble;
}

/// A file that is cut off may end in a line that is still valid: in the 0 of 0.5, or before its last label. That is
/// suspected if the last line has no newline, and has one of these signs where no earlier line of its extent does.
std::bitset<4> signs_of_cut(absl::string_view line, const Position& position) {
  const bool ends_in_digit = absl::ascii_isdigit(line.back());
  const bool ends_in_lone_digit =
      ends_in_digit && line.size() > 1 && absl::StrContains(" \t,;|", line[line.size() - 2]);
  std::bitset<4> signs;
  signs[0] = !position.has_score;
  signs[1] = !position.has_result;
  signs[2] = ends_in_lone_digit && line.back() <= '1' && position.has_result;
  signs[3] = ends_in_digit && absl::StrContains(line, " ce ");
  return signs;
}

absl::StatusOr<std::vector<Position>> decode_text(const Preamble& preamble, const LargeFile& file, Extent extent) {
  const std::optional<Header>& header = preamble.header;
  LZ_ASSIGN_OR_RETURN(Lines lines, Lines::read(file, extent));
  const bool is_last_extent = extent.end == file.size();

  std::vector<Position> positions;
  std::bitset<4> usual_signs;
  while (lines.next() && lines.is_in_extent()) {
    LZ_RETURN_IF_ERROR(lines.check_length());
    const absl::string_view spaced = without_comment(lines.text_with_spaces(), header && header->score == size_t{0});
    if (is_blank(spaced) || lines.offset() < preamble.start) continue;

    const absl::string_view line = absl::StripAsciiWhitespace(spaced);
    const absl::StatusOr<Position> position = header ? read_table_row(spaced, *header) : read_text_line(line);
    if (!position.ok()) {
      // Files that were joined have a header each.
      if (header && read_header(spaced).value_or(std::nullopt) == header) continue;
      return lines.at_line(position.status());
    }

    const std::bitset<4> signs = is_last_extent ? signs_of_cut(line, *position) : 0;
    if (lines.is_unterminated() && !positions.empty() && (signs & ~usual_signs).any())
      return lines.at_line(invalid("it may be cut off in its labels. If it is whole, end it with a newline"));
    usual_signs |= signs;
    positions.push_back(*position);
  }
  return positions;
}

}  // namespace

absl::StatusOr<FormatReader> open_text(const LargeFile& file) {
  LZ_ASSIGN_OR_RETURN(const Preamble preamble, read_preamble(file));
  return FormatReader{equal_extents(file.size()), std::bind_front(decode_text, preamble)};
}

}  // namespace lazuli::chess
