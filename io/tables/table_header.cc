#include "lazuli/io/tables/table_header.h"

#include <absl/strings/ascii.h>

#include <algorithm>
#include <map>
#include <tuple>

#include "lazuli/base/platform/file.h"
#include "lazuli/base/status.h"
#include "lazuli/base/text.h"
#include "lazuli/io/tables/csv.h"

namespace lazuli {
namespace {

using Positions = std::vector<size_t>;

/// Looks up the columns of a header by their names.
class ColumnIndex {
 public:
  explicit ColumnIndex(const std::vector<std::string>& names) : names_(names) {
    for (size_t position = 0; position < names.size(); ++position) by_key_[key_of(names[position])].push_back(position);
  }

  /// The columns of this name or, if there are none, those whose name differs only in case.
  Positions named(const std::string& name) const {
    const auto found = by_key_.find(key_of(name));
    if (found == by_key_.end()) return {};
    Positions exact = found->second;
    std::erase_if(exact, [&](size_t position) { return shielded_name(names_[position]) != shielded_name(name); });
    return exact.empty() ? found->second : exact;
  }

  Positions matching(const std::string& pattern) const {
    Positions found;
    for (size_t position = 0; position < names_.size(); ++position) {
      if (!names_[position].empty() && platform::matches_wildcards(pattern, names_[position]))
        found.push_back(position);
    }
    return found;
  }

 private:
  static std::string key_of(const std::string& name) { return absl::AsciiStrToLower(shielded_name(name)); }

  const std::vector<std::string>& names_;
  std::map<std::string, Positions> by_key_;
};

/// The names and patterns that `input` asks this header for.
std::vector<std::string> names_asked_by(const std::string& input, const ColumnIndex& index,
                                        const TableOptions& options) {
  if (const auto listed = options.columns.find(input); listed != options.columns.end()) return listed->second;
  if (!index.named(input).empty()) return {input};

  std::vector<std::string> elements;
  while (!index.named(element_column(input, std::ssize(elements))).empty())
    elements.push_back(element_column(input, std::ssize(elements)));
  return elements.empty() ? std::vector{input} : elements;
}

/// The columns that a name stands for as a pattern, which only the names in the options can be.
Positions columns_by_pattern(const std::string& name, const std::string& input, const ColumnIndex& index,
                             const TableOptions& options) {
  const bool is_pattern = options.columns.contains(input) && name.find_first_of("*?") != std::string::npos;
  return is_pattern ? index.matching(name) : Positions();
}

int64_t count_names_found(const TableHeader& header, const std::vector<NamedType>& inputs,
                          const TableOptions& options) {
  const ColumnIndex index(header.names);
  int64_t count = 0;
  for (const NamedType& input : inputs) {
    count += std::ranges::count_if(names_asked_by(input.name, index, options), [&](const std::string& name) {
      return !index.named(name).empty() || !columns_by_pattern(name, input.name, index, options).empty();
    });
  }
  return count;
}

TableHeader header_from(const CsvReader& reader, char separator) {
  TableHeader header = {.separator = separator, .row = reader.row()};
  for (const std::string& cell : reader.cells()) header.names.emplace_back(absl::StripAsciiWhitespace(cell));
  while (!header.names.empty() && header.names.back().empty()) header.names.pop_back();
  return header;
}

}  // namespace

absl::StatusOr<TableHeader> find_header(std::string_view text, const std::vector<NamedType>& inputs,
                                        const TableOptions& options) {
  constexpr int64_t kMaxHeaderRow = 32;
  // Only a header of one column fits all separators alike. It gets the first, which must not be the decimal mark.
  const std::string_view separators = options.decimal_mark == DecimalMark::kComma ? ";\t," : ",;\t";

  TableHeader best;
  std::tuple<int64_t, int64_t, size_t> best_merit = {-1, 0, 0};
  absl::Status failure;
  for (const char separator : separators) {
    CsvReader reader(text, separator);
    while (reader.row() < kMaxHeaderRow) {
      const absl::StatusOr<bool> has_row = reader.next();
      failure.Update(has_row.status());
      if (!has_row.value_or(false)) break;

      TableHeader header = header_from(reader, separator);
      const std::tuple merit(count_names_found(header, inputs, options), -header.row, header.names.size());
      if (header.names.empty() || merit <= best_merit) continue;
      best = std::move(header);
      best_merit = merit;
    }
  }

  if (!best.names.empty()) return best;
  return failure.ok() ? invalid("the table has no header in its first %d rows", kMaxHeaderRow) : failure;
}

absl::StatusOr<std::vector<size_t>> find_columns(const TableHeader& header, const std::string& input,
                                                 const TableOptions& options) {
  const ColumnIndex index(header.names);
  Positions columns;
  for (const std::string& name : names_asked_by(input, index, options)) {
    Positions found = index.named(name);
    if (found.size() > 1)
      return invalid("columns %d and %d are both called %s", found[0] + 1, found[1] + 1, quote(name));
    if (found.empty()) found = columns_by_pattern(name, input, index, options);
    if (found.empty()) {
      return error(absl::StatusCode::kNotFound, "there is no column %s; the header in row %d has %s%s", quote(name),
                   header.row, short_quoted_list(header.names),
                   options.columns.contains(input) ? "" : ". --column INPUT=A,B,C chooses an input's columns");
    }
    columns.insert(columns.end(), found.begin(), found.end());
  }
  if (columns.empty()) return invalid("its list of columns is empty");
  return columns;
}

std::string element_column(std::string_view name, int64_t index) { return formatted("%s[%d]", name, index); }

std::string shielded_name(std::string_view name) {
  const bool could_be_formula = name.find_first_of("=+-@ \t\r\n") == 0;
  return (could_be_formula ? "'" : "") + std::string(name);
}

}  // namespace lazuli
