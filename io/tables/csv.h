// Rows of separated cells, read and written by libcsv.
#pragma once

#include <absl/status/statusor.h>

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

struct csv_parser;  // NOLINT(readability-identifier-naming)

namespace lazuli {

/// Reads a text row by row. Lines may end in LF, CRLF or CR, and spaces around a cell are dropped.
class CsvReader {
 public:
  /// `text` outlives the reader.
  CsvReader(std::string_view text, char separator);

  /// Goes to the next row, and returns whether there is one. A quote that is out of place is an error.
  absl::StatusOr<bool> next();

  /// Counts from 1, as a spreadsheet does: an empty line is a row, and a line break within quotes starts none.
  int64_t row() const { return row_; }
  /// The row's cells, of which an empty line has none.
  std::span<const std::string> cells() const { return std::span(cells_).first(count_); }

 private:
  static void on_cell(void* text, size_t size, void* reader);
  static void on_row_end(int terminator, void* reader);

  std::unique_ptr<csv_parser, void (*)(csv_parser*)> parser_;
  std::string_view rest_;
  int64_t row_ = 0;
  bool has_row_ended_ = false;
  /// The first `count_` are the row's. The others keep their memory for later rows.
  std::vector<std::string> cells_;
  size_t count_ = 0;
};

/// `text` as one cell, in quotes.
std::string quoted_cell(std::string_view text);

/// The names in a list such as `a,b,"c, in cm"`.
absl::StatusOr<std::vector<std::string>> split_names(std::string_view list);

}  // namespace lazuli
