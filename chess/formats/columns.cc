#include "lazuli/chess/formats/columns.h"

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>

#include <algorithm>
#include <array>

#include "lazuli/chess/formats/lines.h"

namespace lazuli::chess {
namespace {

size_t find_outside_quotes(absl::string_view line, char wanted) {
  for (size_t from = 0;;) {
    const size_t found = line.find(wanted, from);
    const size_t opening = line.substr(0, found).find('"', from);
    if (found == absl::string_view::npos || opening == absl::string_view::npos) return found;
    const size_t closing = line.find('"', opening + 1);
    if (closing == absl::string_view::npos) return closing;
    from = closing + 1;
  }
}

enum ColumnKind : uint8_t { kFenColumn, kScoreColumn, kResultColumn, kOtherColumn };

ColumnKind kind_of_column(absl::string_view title) {
  std::string letters = absl::AsciiStrToLower(title);
  std::erase_if(letters, [](char letter) { return !absl::ascii_isalnum(letter); });
  const auto is_one_of = [&](std::initializer_list<const char*> names) {
    return std::ranges::count(names, letters) > 0;
  };
  if (is_one_of({"fen", "fens", "epd", "position", "board"})) return kFenColumn;
  if (is_one_of({"score", "scorecp", "eval", "evalcp", "evaluation", "evaluationcp", "cp", "centipawns"}))
    return kScoreColumn;
  return is_one_of({"result", "gameresult", "wdl", "outcome"}) ? kResultColumn : kOtherColumn;
}

}  // namespace

char separator_of(absl::string_view line) {
  for (const char separator : {'|', ';', '\t', ','}) {
    if (find_outside_quotes(line, separator) != absl::string_view::npos) return separator;
  }
  return 0;
}

Cells split_cells(absl::string_view line, char separator) {
  Cells cells;
  for (size_t end = 0; end != absl::string_view::npos;) {
    end = find_outside_quotes(line, separator);
    absl::string_view cell = absl::StripAsciiWhitespace(line.substr(0, end));
    if (cell.size() >= 2 && cell.front() == '"' && cell.back() == '"')
      cell = absl::StripAsciiWhitespace(cell.substr(1, cell.size() - 2));
    cells.push_back(cell);
    if (end != absl::string_view::npos) line.remove_prefix(end + 1);
  }
  while (!cells.empty() && cells.back().empty()) cells.pop_back();
  return cells;
}

absl::StatusOr<std::optional<Header>> read_header(absl::string_view line) {
  const char separator = separator_of(line);
  const Cells titles = split_cells(line, separator);
  std::array<std::vector<size_t>, 4> columns;
  for (size_t column = 0; column < titles.size(); ++column) {
    if (!titles[column].empty()) columns[kind_of_column(titles[column])].push_back(column);
  }
  if (separator == 0 || columns[kFenColumn].empty()) return std::nullopt;

  for (const ColumnKind kind : {kFenColumn, kScoreColumn, kResultColumn}) {
    if (columns[kind].size() < 2) continue;
    return invalid("the columns %s and %s mean the same. Rename the one that is not wanted",
                   quote_start(titles[columns[kind][0]]), quote_start(titles[columns[kind][1]]));
  }

  // A column with a name that we do not know could be the label that seems to be missing.
  const size_t labels = columns[kScoreColumn].size() + columns[kResultColumn].size();
  if (labels == 0) return invalid(R"(the header needs a column "score" or "result": %s)", quote_start(line));
  if (labels == 1 && !columns[kOtherColumn].empty()) {
    return invalid(R"(the header has no column "%s". If %s is that, rename it, and if not, empty its title)",
                   columns[kScoreColumn].empty() ? "score" : "result", quote_start(titles[columns[kOtherColumn][0]]));
  }

  const auto find = [&](ColumnKind kind) {
    return columns[kind].empty() ? std::nullopt : std::optional(columns[kind][0]);
  };
  const size_t untitled_too = 1 + std::ranges::count(line, separator);
  return Header{separator, columns[kFenColumn][0], find(kScoreColumn), find(kResultColumn), untitled_too};
}

}  // namespace lazuli::chess
