// Reading a table whose file is in memory.
#pragma once

#include <string_view>

#include "lazuli/io/tables/table_file.h"

namespace lazuli {

/// As load_table, and also reads those of the `optional` inputs that have columns. Errors do not name the path.
absl::StatusOr<Arrays> parse_table(std::string_view bytes, const std::vector<NamedType>& inputs,
                                   const std::vector<NamedType>& optional, const TableOptions& options);

}  // namespace lazuli
