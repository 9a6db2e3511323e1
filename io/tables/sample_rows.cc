#include "lazuli/io/tables/sample_rows.h"

#include <absl/strings/match.h>

#include <algorithm>

#include "lazuli/base/status.h"
#include "lazuli/base/text.h"

namespace lazuli {
namespace {

bool are_empty(std::span<const std::string> cells) { return std::ranges::all_of(cells, &std::string::empty); }

/// These are what spreadsheets write before the sums of a table's columns.
bool says_total(const std::string& cell) {
  return absl::EqualsIgnoreCase(cell, "total") || absl::EqualsIgnoreCase(cell, "grand total");
}

}  // namespace

absl::StatusOr<bool> SampleRows::next() {
  do {
    LZ_ASSIGN_OR_RETURN(const bool has_row, reader_.next());
    if (!has_row && is_last_a_total_)
      return invalid("row %d is the last and is called a total, so it is no sample. Remove it, or rename it",
                     last_row_);
    if (!has_row) return false;
  } while (reader_.row() <= header_.row || are_empty(reader_.cells()));

  // An empty row means nothing, except between the values of a single column, where it is a missing one.
  if (header_.names.size() == 1 && reader_.row() > last_row_ + 1)
    return invalid("row %d, column %s: the cell is empty", last_row_ + 1, short_quote(header_.names[0]));
  last_row_ = reader_.row();
  is_last_a_total_ = says_total(reader_.cells()[0]);

  LZ_RETURN_IF_ERROR(check_width());
  return true;
}

absl::Status SampleRows::check_width() const {
  const std::span<const std::string> cells = reader_.cells();
  const size_t width = header_.names.size();
  if (cells.size() >= width && are_empty(cells.subspan(width))) return absl::OkStatus();

  // In a row with too few or too many cells, nobody can say which belongs to which column.
  const std::string problem = formatted("row %d has %d cell%s, but the header has %d", reader_.row(), cells.size(),
                                        cells.size() == 1 ? "" : "s", width);
  if (cells.size() < width) return invalid("%s, up to column %s", problem, short_quote(header_.names.back()));
  const bool may_be_decimal_comma = width == 1 && header_.separator == ',';
  return invalid("%s%s", problem, may_be_decimal_comma ? ". If that is one number, --decimal comma reads it" : "");
}

}  // namespace lazuli
