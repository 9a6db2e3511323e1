// Lines of `FEN | score | result`, from White's side. A line belongs to the extent in which it starts.
#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_split.h>
#include <absl/strings/strip.h>

#include <algorithm>

#include "lazuli/base/format.h"
#include "lazuli/base/text.h"
#include "lazuli/chess/formats.h"

namespace lazuli::chess {
namespace {

constexpr int64_t kLongestLine = 4096;

/// Returns White's result in half points.
absl::StatusOr<int> read_result(absl::string_view field) {
  absl::string_view text = field;
  if (text.size() > 2 && text.front() == '[' && text.back() == ']')
    text = absl::StripAsciiWhitespace(text.substr(1, text.size() - 2));
  if (text == "1/2" || text == "1/2-1/2") return 1;
  if (text == "1-0" || text == "0-1") return text == "1-0" ? 2 : 0;

  // "0." is refused, since it could be what is left of 0.0 or of 0.5 in a file that was cut off.
  double points = 0;
  if (!absl::EndsWith(text, ".") && absl::SimpleAtod(text, &points) && (points == 0 || points == 0.5 || points == 1))
    return static_cast<int>(2 * points);
  return invalid("the result must be 1.0, 0.5 or 0.0, not %s", quote(std::string(field)));
}

absl::StatusOr<Position> read_line(absl::string_view line) {
  std::array<absl::string_view, 3> fields;
  size_t count = 0;
  for (const absl::string_view field : absl::StrSplit(line, '|')) {
    if (count++ < fields.size()) fields[count - 1] = absl::StripAsciiWhitespace(field);
  }
  if (count != fields.size())
    return invalid("expected FEN | score | result, not %s", quote(std::string(line.substr(0, 120))));
  LZ_ASSIGN_OR_RETURN(Position position, parse_fen({fields[0].data(), fields[0].size()}));

  int score = 0;
  if (!absl::SimpleAtoi(fields[1], &score) || score < -INT16_MAX || score > INT16_MAX) {
    return invalid("the score must be a whole number of centipawns within ±%d, not %s", INT16_MAX,
                   quote(std::string(fields[1])));
  }
  LZ_ASSIGN_OR_RETURN(const int result, read_result(fields[2]));
  position.score = static_cast<int16_t>(position.black_to_move ? -score : score);
  position.result = position.black_to_move ? 2 - result : result;
  return position;
}

/// Lines are counted only for an error, since extents are read in any order.
absl::Status at_line(const LargeFile& file, int64_t offset, const absl::Status& status) {
  int64_t line = 1;
  for (const auto [begin, end] : equal_extents(offset)) {
    LZ_ASSIGN_OR_RETURN(const std::string bytes, file.read(begin, end));
    line += std::ranges::count(bytes, '\n');
  }
  return within(formatted("line %d", line), status);
}

absl::StatusOr<std::vector<Position>> decode_text(const LargeFile& file, Extent extent) {
  // Reading starts a byte early, to see whether a line starts exactly at the extent's first byte.
  const int64_t first = std::max<int64_t>(extent.begin - 1, 0);
  LZ_ASSIGN_OR_RETURN(const std::string bytes, file.read(first, std::min(extent.end + kLongestLine, file.size())));
  const auto end_of_line = [&](int64_t from) {
    return static_cast<int64_t>(std::min(bytes.size(), bytes.find('\n', from)));
  };

  // A line that has begun before the extent belongs to the previous one. Offsets below count from `first`.
  const int64_t first_line = extent.begin == 0 ? 0 : end_of_line(0) + 1;

  std::vector<Position> positions;
  bool has_bare_results = false;
  for (int64_t start = first_line, end = 0; first + start < extent.end; start = end + 1) {
    end = end_of_line(start);
    if (end - start > kLongestLine)
      return at_line(file, first + start, invalid("it is longer than %d bytes", kLongestLine));

    // Files that were joined have a byte-order mark each.
    const absl::string_view line = absl::StripAsciiWhitespace(
        absl::StripPrefix(absl::string_view(bytes).substr(start, end - start), "\xEF\xBB\xBF"));
    if (line.empty()) continue;
    const absl::StatusOr<Position> position = read_line(line);
    if (!position.ok()) return at_line(file, first + start, position.status());

    // A file that is cut off may end in the 0 of 0.5, or in the 1 of 1/2. That is suspected if the last line has no
    // newline, and no other line has a result of one character.
    const bool is_bare = absl::StripLeadingAsciiWhitespace(line.substr(line.rfind('|') + 1)).size() == 1;
    if (is_bare && !has_bare_results && !positions.empty() && first + end == file.size())
      return at_line(file, first + start,
                     invalid("it may be cut off in its result. If it is whole, end it with a newline"));
    has_bare_results |= is_bare;
    positions.push_back(*position);
  }
  return positions;
}

}  // namespace

FormatReader text_reader() {
  return {[](const LargeFile& file) -> absl::StatusOr<std::vector<Extent>> { return equal_extents(file.size()); },
          decode_text};
}

}  // namespace lazuli::chess
