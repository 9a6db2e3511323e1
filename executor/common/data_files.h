// The data that commands read.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "lazuli/lazuli.h"

namespace lazuli::executor {

struct PositionFlags {
  /// Without one, it follows from each file.
  std::optional<chess::Format> format;
  chess::PositionOptions options;

  /// The files as one part without a weight.
  std::vector<chess::PositionFiles> part_of(const std::vector<std::string>& files) const {
    return {{{files.begin(), files.end()}, format}};
  }
};

/// Opens a file's `inputs`, whose arrays are only for a DataSet; see open_inputs. From a file of positions it reads at
/// most `most`, including those without a score.
absl::StatusOr<Arrays> load_data(const std::string& file, PositionFlags positions, const TableOptions& table,
                                 const Graph& graph, const std::vector<NamedType>& inputs, int64_t most = INT64_MAX);

/// Refuses --column and --decimal if none of the command's `files` can be a table.
absl::Status check_has_table(const TableOptions& table, const std::vector<std::string>& files);

}  // namespace lazuli::executor
