// Writing arrays as a table.
#include <absl/strings/ascii.h>

#include <algorithm>
#include <set>

#include "lazuli/base/status.h"
#include "lazuli/base/text.h"
#include "lazuli/device/tensor/element.h"
#include "lazuli/device/tensor/shape_rules.h"
#include "lazuli/io/files/output_path.h"
#include "lazuli/io/files/replacement_file.h"
#include "lazuli/io/tables/csv.h"
#include "lazuli/io/tables/table_file.h"
#include "lazuli/io/tables/table_header.h"
#include "lazuli/io/tables/table_text.h"

namespace lazuli {
namespace {

/// A scalar is one row of one column.
int64_t rows_of(const Array& array) { return array.shape().rank() == 0 ? 1 : array.shape()[0]; }
int64_t columns_of(const Array& array) {
  return array.shape().rank() == 0 ? 1 : without_axis(array.shape(), 0).elements();
}

absl::StatusOr<int64_t> count_rows(const Arrays& arrays) {
  if (arrays.empty()) return invalid("there is nothing to put into a table");
  const auto& [first_name, first] = *arrays.begin();
  for (const auto& [name, array] : arrays) {
    if (columns_of(array) == 0)
      return invalid("%s is %s, which fills no column", quote(name), array.type().to_string());
    if (rows_of(array) != rows_of(first))
      return invalid("%s is %s and %s is %s, so they are not the rows of one table", quote(first_name),
                     first.type().to_string(), quote(name), array.type().to_string());
  }
  return rows_of(first);
}

std::string cell_for_name(const std::string& name) {
  const auto needs_no_quotes = [](char letter) {
    return absl::ascii_isalnum(letter) || std::string_view("_.[]").find(letter) != std::string_view::npos;
  };
  return std::ranges::all_of(name, needs_no_quotes) ? name : quoted_cell(name);
}

absl::StatusOr<std::string> header_line(const Arrays& arrays, char separator) {
  std::set<std::string> taken;
  std::string line;
  for (const auto& [name, array] : arrays) {
    for (int64_t index = 0; index < columns_of(array); ++index) {
      const std::string column = shielded_name(columns_of(array) == 1 ? name : element_column(name, index));
      if (!taken.insert(column).second) return invalid("two columns would be called %s", quote(column));
      line += cell_for_name(column) + separator;
    }
  }
  line.back() = '\n';

  // Without the mark, Excel takes the text for that of an old code page.
  return std::ranges::all_of(line, absl::ascii_isascii) ? line : std::string(kUtf8ByteOrderMark) + line;
}

void append_row(const Arrays& arrays, int64_t row, char separator, std::string& text) {
  for (const auto& [name, array] : arrays) {
    const int64_t columns = columns_of(array);
    for (int64_t position = row * columns; position < (row + 1) * columns; ++position) {
      text += exact_text(read_element(array.bytes().data(), array.dtype(), position), array.dtype());
      text += separator;
    }
  }
  text.back() = '\n';
}

}  // namespace

absl::Status save_table(const std::filesystem::path& path, const Arrays& arrays) {
  constexpr size_t kPieceBytes = 1 << 20;
  LZ_RETURN_IF_ERROR(check_extension(path, OutputFormat::kTable));
  const char separator = absl::AsciiStrToLower(path.extension().string()) == ".tsv" ? '\t' : ',';
  LZ_ASSIGN_OR_RETURN(const int64_t rows, within(path.string(), count_rows(arrays)));
  LZ_ASSIGN_OR_RETURN(std::string piece, within(path.string(), header_line(arrays, separator)));

  LZ_ASSIGN_OR_RETURN(ReplacementFile file, ReplacementFile::create(path));
  int64_t offset = 0;
  for (int64_t row = 0; row < rows; ++row) {
    append_row(arrays, row, separator, piece);
    if (piece.size() < kPieceBytes) continue;
    LZ_RETURN_IF_ERROR(file.write_at(offset, piece));
    offset += std::ssize(piece);
    piece.clear();
  }
  LZ_RETURN_IF_ERROR(file.write_at(offset, piece));
  return file.commit();
}

}  // namespace lazuli
