// Lines as rows of a table, and the header that names its columns.
#pragma once

#include <absl/container/inlined_vector.h>
#include <absl/status/statusor.h>
#include <absl/strings/string_view.h>

#include <optional>

namespace lazuli::chess {

using Cells = absl::InlinedVector<absl::string_view, 8>;

/// The one of | ; tab and comma that divides the line, or 0 if it has none outside quotes. If there are several, it is
/// the first in that order, since a comma may be a decimal one and a tab may be spacing.
char separator_of(absl::string_view line);
/// The cells without their spacing and quotes, and without the empty ones at the end.
Cells split_cells(absl::string_view line, char separator);

struct Header {
  char separator = 0;
  size_t fen = 0;
  std::optional<size_t> score;
  std::optional<size_t> result;
  size_t columns = 0;

  bool operator==(const Header&) const = default;
};

/// Nothing if the line names no column of FENs. It is an error if it does, and yet leaves the labels in doubt.
absl::StatusOr<std::optional<Header>> read_header(absl::string_view line);

}  // namespace lazuli::chess
