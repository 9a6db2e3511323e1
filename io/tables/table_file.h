// Tables as data: CSV and TSV files with a header, and a row for each sample.
#pragma once

#include <absl/status/statusor.h>

#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "lazuli/graph/graph.h"

namespace lazuli {

enum class DecimalMark : uint8_t { kPoint, kComma };

struct TableOptions {
  /// For an input, the columns that hold its values in row-major order. A name that no column has may be a pattern,
  /// such as "pixel*". An input that is not listed takes the column NAME, or else NAME[0], NAME[1] and so on.
  std::map<std::string, std::vector<std::string>> columns;
  /// By default the numbers have to show it. If they leave it open, as 1,234 does, that is an error.
  std::optional<DecimalMark> decimal_mark;
};

/// Reads the arrays for `inputs`, such as Program::inputs(), in their types. Other columns may hold anything. An empty
/// or bad cell is an error that names its row, as a spreadsheet counts them, and its column.
absl::StatusOr<Arrays> load_table(const std::filesystem::path& path, const std::vector<NamedType>& inputs,
                                  const TableOptions& options = {});

/// Writes a table, whole or not at all, from which load_table reads the same values. The arrays must agree in their
/// first axis, which becomes the rows. The cells are separated by tabs if the path ends in .tsv, and else by commas.
absl::Status save_table(const std::filesystem::path& path, const Arrays& arrays);

}  // namespace lazuli
