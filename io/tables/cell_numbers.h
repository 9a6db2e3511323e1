// The numbers in the cells of a table. One of the point and the comma is a table's decimal mark, and the other may
// separate thousands.
#pragma once

#include <absl/status/statusor.h>

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "lazuli/io/tables/table_file.h"

namespace lazuli {

struct Cell {
  std::string_view text;
  int64_t row = 0;
  std::string_view column;
};

/// Reads a decimal number, TRUE or FALSE, as a value that an element of `dtype` can hold.
absl::StatusOr<Exact> read_cell(const Cell& cell, DecimalMark mark, DType dtype);

/// Finds a table's decimal mark from the first cell that is a number with only one of the two, such as 0,5.
class DecimalMarkFinder {
 public:
  /// `separator` is that of the cells.
  explicit DecimalMarkFinder(char separator) : separator_(separator) {}

  void examine(const Cell& cell);
  bool is_certain() const { return certain_.has_value(); }
  /// Fails if no cell has told, and one such as 1,234 depends on it.
  absl::StatusOr<DecimalMark> result() const;

 private:
  char separator_;
  std::optional<DecimalMark> certain_;
  absl::Status doubt_;
};

}  // namespace lazuli
