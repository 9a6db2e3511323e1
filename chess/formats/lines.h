// The lines of a text file, an extent at a time.
#pragma once

#include <absl/strings/string_view.h>

#include <string>

#include "lazuli/chess/formats/readers.h"

namespace lazuli::chess {

inline constexpr int64_t kLongestLine = 4096;

/// A line belongs to the extent in which it starts. It may end in LF, in CRLF or, if all lines do, in CR.
class Lines {
 public:
  /// Makes the lines of `extent` available, and at least `lines_beyond` of those that follow it. `file` has to outlive
  /// the result.
  static absl::StatusOr<Lines> read(const LargeFile& file, Extent extent, int lines_beyond = 0);

  /// Moves to the next line, which at first is the extent's first. Returns false if none is available.
  bool next();
  /// Fails if the line is too long, in which case text() is only a part of it.
  absl::Status check_length() const;

  /// The line without white space at its ends, and without a byte-order mark. Files that were joined have one each.
  absl::string_view text() const;
  absl::string_view text_with_spaces() const;
  int64_t offset() const { return first_ + start_; }
  bool is_in_extent() const { return offset() < extent_end_; }
  /// Whether this is the file's last line, and has no newline.
  bool is_unterminated() const { return first_ + end_ == file_->size(); }

  /// `status` with the number of the line at `offset`. Lines are counted only now, since extents are read in any order.
  absl::Status at_line(int64_t offset, const absl::Status& status) const;
  absl::Status at_line(const absl::Status& status) const { return at_line(offset(), status); }

 private:
  int64_t end_of_line(int64_t start) const;

  const LargeFile* file_ = nullptr;
  int64_t extent_end_ = 0;
  /// The file's bytes from the offset `first_` on.
  std::string bytes_;
  int64_t first_ = 0;
  char newline_ = '\n';
  /// The line, as positions in `bytes_`. Its newline is at `end_`.
  int64_t start_ = 0;
  int64_t end_ = -1;
};

/// `text` in quotes for a message, cut short if it is long.
std::string quote_start(absl::string_view text);

}  // namespace lazuli::chess
