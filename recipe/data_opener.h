// Opening data files that may hold arrays or chess positions.
#pragma once

#include "lazuli/chess/position_opener.h"

namespace lazuli {

/// A file that several calls name is unpacked only once.
class DataOpener {
 public:
  struct Opened {
    Data data;
    /// A good size for it.
    int64_t shuffle_buffer = 0;
  };

  /// Opens files of positions to stream, or reads the `inputs` in files of arrays, each of which is a group.
  absl::StatusOr<Opened> open(const std::vector<chess::PositionFiles>& files, const chess::PositionOptions& options,
                              const Graph& graph, const std::vector<NamedType>& inputs);

 private:
  chess::PositionOpener positions_;
};

}  // namespace lazuli
