// One line of the text format.
#pragma once

#include "lazuli/chess/board/position.h"
#include "lazuli/chess/formats/columns.h"

namespace lazuli::chess {

/// The line up to its comment. A # before a number is a mate's score, and starts none unless it starts the line and
/// `may_start_with_score` is false.
absl::string_view without_comment(absl::string_view line, bool may_start_with_score = false);

/// Reads a line that has no comment, from a file without a header. Its form follows from the line alone.
absl::StatusOr<Position> read_text_line(absl::string_view line);
absl::StatusOr<Position> read_table_row(absl::string_view line, const Header& header);

}  // namespace lazuli::chess
