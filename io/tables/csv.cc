#include "lazuli/io/tables/csv.h"

#include <csv.h>

#include <algorithm>
#include <new>

#include "lazuli/base/status.h"

namespace lazuli {
namespace {

void delete_parser(csv_parser* parser) {
  csv_free(parser);
  delete parser;
}

/// The text up to and including its first line break.
std::string_view first_line(std::string_view text) {
  const auto* const end = std::ranges::find_if(text, [](char letter) { return letter == '\n' || letter == '\r'; });
  return text.substr(0, end - text.begin() + 1);
}

}  // namespace

CsvReader::CsvReader(std::string_view text, char separator) : parser_(new csv_parser(), delete_parser), rest_(text) {
  constexpr size_t kBufferStep = 1 << 16;
  // A lenient parser would let one stray quote swallow the rows that follow it.
  csv_init(parser_.get(), CSV_STRICT | CSV_STRICT_FINI | CSV_REPALL_NL);
  csv_set_delim(parser_.get(), separator);
  csv_set_blk_size(parser_.get(), kBufferStep);
}

absl::StatusOr<bool> CsvReader::next() {
  ++row_;
  count_ = 0;
  has_row_ended_ = false;

  // The parser gets a line at a time, so that it stops at the end of the row.
  while (!has_row_ended_ && !rest_.empty()) {
    const std::string_view line = first_line(rest_);
    rest_.remove_prefix(line.size());
    if (csv_parse(parser_.get(), line.data(), line.size(), on_cell, on_row_end, this) < line.size()) {
      if (csv_error(parser_.get()) != CSV_EPARSE) throw std::bad_alloc();
      return invalid(
          "row %d, column %d: a quote is out of place. A cell with quotes stands in quotes, and doubles them", row_,
          count_ + 1);
    }
    if (has_row_ended_ && line.ends_with('\r') && rest_.starts_with('\n')) rest_.remove_prefix(1);
  }

  if (!has_row_ended_ && csv_fini(parser_.get(), on_cell, on_row_end, this) != 0)
    return invalid("row %d, column %d: its quote is never closed", row_, count_ + 1);
  return has_row_ended_;
}

void CsvReader::on_cell(void* text, size_t size, void* reader) {
  auto& self = *static_cast<CsvReader*>(reader);
  if (self.count_ == self.cells_.size()) self.cells_.emplace_back();
  self.cells_[self.count_++] = std::string_view(static_cast<const char*>(text), size);
}

void CsvReader::on_row_end(int /*terminator*/, void* reader) { static_cast<CsvReader*>(reader)->has_row_ended_ = true; }

std::string quoted_cell(std::string_view text) {
  std::string cell(csv_write(nullptr, 0, text.data(), text.size()), '\0');
  csv_write(cell.data(), cell.size(), text.data(), text.size());
  return cell;
}

absl::StatusOr<std::vector<std::string>> split_names(std::string_view list) {
  CsvReader reader(list, ',');
  LZ_RETURN_IF_ERROR(reader.next().status());
  return std::vector(reader.cells().begin(), reader.cells().end());
}

}  // namespace lazuli
