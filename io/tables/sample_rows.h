// The rows of a table that are samples.
#pragma once

#include <absl/status/statusor.h>

#include <cstdint>
#include <string_view>

#include "lazuli/io/tables/cell_numbers.h"
#include "lazuli/io/tables/csv.h"
#include "lazuli/io/tables/table_header.h"

namespace lazuli {

/// Goes through the rows below the header that are not empty, and checks that each has a cell for each column.
class SampleRows {
 public:
  /// Both arguments outlive this.
  SampleRows(std::string_view text, const TableHeader& header)
      : header_(header), reader_(text, header.separator), last_row_(header.row) {}

  /// Goes to the next sample, and returns whether there is one.
  absl::StatusOr<bool> next();
  Cell cell(size_t column) const { return {reader_.cells()[column], reader_.row(), header_.names[column]}; }

 private:
  absl::Status check_width() const;

  const TableHeader& header_;
  CsvReader reader_;
  /// The latest row that was not empty, and whether its first cell calls it a total.
  int64_t last_row_;
  bool is_last_a_total_ = false;
};

}  // namespace lazuli
