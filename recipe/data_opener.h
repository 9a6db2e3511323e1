// Opening data files that may hold arrays, tables or chess positions.
#pragma once

#include "lazuli/chess/position_opener.h"
#include "lazuli/io/tables/table_file.h"

namespace lazuli {

/// A file that several calls name is unpacked only once.
class DataOpener {
 public:
  struct Opened {
    Data data;
    /// A good size for it.
    int64_t shuffle_buffer = 0;
  };

  explicit DataOpener(TableOptions table = {}) : table_(std::move(table)) {}

  /// Opens files of positions to stream, or the `inputs` in files of arrays and tables, each of which is a group. Those
  /// arrays are only for a DataSet; see open_inputs.
  absl::StatusOr<Opened> open(const std::vector<chess::PositionFiles>& files, const chess::PositionOptions& options,
                              const Graph& graph, const std::vector<NamedType>& inputs);

 private:
  TableOptions table_;
  chess::PositionOpener positions_;
};

}  // namespace lazuli
