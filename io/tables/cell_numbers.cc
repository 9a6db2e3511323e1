#include "lazuli/io/tables/cell_numbers.h"

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/strip.h>

#include <charconv>

#include "lazuli/base/status.h"
#include "lazuli/base/text.h"
#include "lazuli/device/tensor/element.h"

namespace lazuli {
namespace {

absl::Status bad_cell(const Cell& cell, const std::string& problem) {
  return invalid("row %d, column %s: %s %s", cell.row, short_quote(cell.column), short_quote(cell.text), problem);
}

/// Whether `digits` are a whole number whose thousands `separator` separates, such as 12,345.
bool is_in_thousands(absl::string_view digits, char separator) {
  if (digits.size() < 5 || digits.size() % 4 == 0 || digits[0] == '0') return false;
  for (size_t i = 0; i < digits.size(); ++i) {
    const bool is_place_of_separator = (digits.size() - i) % 4 == 0;
    if (is_place_of_separator ? digits[i] != separator : !absl::ascii_isdigit(digits[i])) return false;
  }
  return true;
}

/// The number as C would write it, or nothing if its signs or separators are out of place.
std::optional<std::string> plain_number(absl::string_view text, DecimalMark mark) {
  const bool is_negative = absl::ConsumePrefix(&text, "-") || absl::ConsumePrefix(&text, "\u2212");
  if (!is_negative) absl::ConsumePrefix(&text, "+");
  if (absl::StartsWith(text, "-")) return std::nullopt;

  const char decimal = mark == DecimalMark::kPoint ? '.' : ',';
  const char thousands = mark == DecimalMark::kPoint ? ',' : '.';
  const absl::string_view whole = text.substr(0, text.find(decimal));
  if (absl::StrContains(whole, thousands) && !is_in_thousands(whole, thousands)) return std::nullopt;

  std::string plain = is_negative ? "-" : "";
  for (const char letter : whole) {
    if (letter != thousands) plain += letter;
  }
  if (whole.size() < text.size()) plain.append(".").append(text.begin() + whole.size() + 1, text.end());
  return plain;
}

template <typename T>
std::optional<Exact> parse_as(std::string_view text) {
  T value = 0;
  const auto [end, failure] = std::from_chars(text.begin(), text.end(), value);
  return failure == std::errc() && end == text.end() ? std::optional<Exact>(value) : std::nullopt;
}

std::optional<Exact> parse_number(std::string_view cell, DecimalMark mark, DType dtype) {
  const absl::string_view text = absl::StripAsciiWhitespace({cell.data(), cell.size()});
  if (absl::EqualsIgnoreCase(text, "true")) return 1;
  if (absl::EqualsIgnoreCase(text, "false")) return 0;
  const std::optional<std::string> plain = plain_number(text, mark);
  if (!plain) return std::nullopt;

  // Parsing in the type itself rounds only once. The widest type takes what is left, such as 3.0 for an integer, or a
  // number that is out of range.
  std::optional<Exact> value;
  if (is_float(dtype)) {
    value = dtype == DType::kF32 ? parse_as<float>(*plain) : parse_as<double>(*plain);
  } else {
    value = parse_as<int64_t>(*plain);
  }
  return value ? value : parse_as<Exact>(*plain);
}

bool is_number_with(DecimalMark mark, const Cell& cell) {
  return parse_number(cell.text, mark, DType::kF64).has_value();
}

}  // namespace

absl::StatusOr<Exact> read_cell(const Cell& cell, DecimalMark mark, DType dtype) {
  if (cell.text.empty()) return invalid("row %d, column %s: the cell is empty", cell.row, short_quote(cell.column));
  if (const std::optional<Exact> value = parse_number(cell.text, mark, dtype)) {
    if (keeps_meaning(*value, dtype)) return *value;
    return bad_cell(cell, "cannot be " + with_article(dtype));
  }

  const bool has_points = mark == DecimalMark::kPoint;
  if (!is_number_with(has_points ? DecimalMark::kComma : DecimalMark::kPoint, cell))
    return bad_cell(cell, "is not a number");
  return bad_cell(cell, formatted("is not a number in a table with decimal %s", has_points ? "points" : "commas"));
}

void DecimalMarkFinder::examine(const Cell& cell) {
  if (certain_ || cell.text.find_first_of(".,") == std::string_view::npos) return;
  const bool fits_point = is_number_with(DecimalMark::kPoint, cell);
  const bool fits_comma = is_number_with(DecimalMark::kComma, cell);
  if (fits_point != fits_comma) certain_ = fits_point ? DecimalMark::kPoint : DecimalMark::kComma;

  // 1.234 has decimals, except that spreadsheets separate cells by semicolons where a point separates thousands.
  const bool is_usual = separator_ != ';' && cell.text.find(',') == std::string_view::npos;
  if (fits_point && fits_comma && !is_usual && doubt_.ok()) {
    doubt_ =
        bad_cell(cell,
                 "may have decimals or thousands, and no other cell tells. --decimal point or --decimal comma says "
                 "which is the decimal mark");
  }
}

absl::StatusOr<DecimalMark> DecimalMarkFinder::result() const {
  if (!certain_) LZ_RETURN_IF_ERROR(doubt_);
  return certain_.value_or(DecimalMark::kPoint);
}

}  // namespace lazuli
