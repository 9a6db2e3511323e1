#include "lazuli/chess/formats/lines.h"

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/strip.h>

#include <algorithm>

#include "lazuli/base/text.h"

namespace lazuli::chess {

absl::StatusOr<Lines> Lines::read(const LargeFile& file, Extent extent, int lines_beyond) {
  Lines lines;
  lines.file_ = &file;
  lines.extent_end_ = extent.end;

  // Reading starts a byte early, to see whether a line starts exactly at the extent's first byte.
  lines.first_ = std::max<int64_t>(extent.begin - 1, 0);
  const int64_t last = std::min(extent.end + (kLongestLine + 1) * (lines_beyond + 1), file.size());
  LZ_ASSIGN_OR_RETURN(lines.bytes_, file.read(lines.first_, last));
  if (!absl::StrContains(lines.bytes_, '\n')) lines.newline_ = '\r';

  // A line that has begun before the extent belongs to the previous one.
  if (extent.begin > 0) lines.end_ = lines.end_of_line(0);
  return lines;
}

bool Lines::next() {
  start_ = end_ + 1;
  if (start_ >= std::ssize(bytes_)) return false;
  end_ = end_of_line(start_);
  const bool is_whole = end_ < std::ssize(bytes_) || is_unterminated();
  return is_whole || end_ - start_ > kLongestLine;
}

absl::Status Lines::check_length() const {
  return end_ - start_ > kLongestLine ? at_line(invalid("it is longer than %d bytes", kLongestLine)) : absl::OkStatus();
}

absl::string_view Lines::text_with_spaces() const {
  return absl::StripPrefix(absl::string_view(bytes_).substr(start_, end_ - start_), "\xEF\xBB\xBF");
}

absl::string_view Lines::text() const { return absl::StripAsciiWhitespace(text_with_spaces()); }

absl::Status Lines::at_line(int64_t offset, const absl::Status& status) const {
  int64_t line_feeds = 0;
  int64_t carriage_returns = 0;
  for (const auto [begin, end] : equal_extents(offset)) {
    LZ_ASSIGN_OR_RETURN(const std::string bytes, file_->read(begin, end));
    line_feeds += std::ranges::count(bytes, '\n');
    carriage_returns += std::ranges::count(bytes, '\r');
  }
  return within(formatted("line %d", 1 + (newline_ == '\n' ? line_feeds : carriage_returns)), status);
}

int64_t Lines::end_of_line(int64_t start) const {
  return static_cast<int64_t>(std::min(bytes_.size(), bytes_.find(newline_, start)));
}

std::string quote_start(absl::string_view text) { return quote(std::string(text.substr(0, 120))); }

}  // namespace lazuli::chess
