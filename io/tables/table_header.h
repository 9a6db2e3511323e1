// The header of a table: where it is, and which of its columns belong to an input.
#pragma once

#include <absl/status/statusor.h>

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "lazuli/io/tables/table_file.h"

namespace lazuli {

struct TableHeader {
  char separator = ',';
  int64_t row = 0;
  /// Up to the last that is not empty.
  std::vector<std::string> names;
};

/// Finds the separator and the row that give the most of the columns that `inputs` ask for. Rows above the header, such
/// as a title, mean nothing.
absl::StatusOr<TableHeader> find_header(std::string_view text, const std::vector<NamedType>& inputs,
                                        const TableOptions& options);

/// The positions of the columns of `input`, in the order of its elements. NotFound if one is missing.
absl::StatusOr<std::vector<size_t>> find_columns(const TableHeader& header, const std::string& input,
                                                 const TableOptions& options);

/// NAME[INDEX], the column of one element of a sample.
std::string element_column(std::string_view name, int64_t index);
/// `name`, after an apostrophe if a spreadsheet would take it for a formula. Columns are found under either form.
std::string shielded_name(std::string_view name);

}  // namespace lazuli
