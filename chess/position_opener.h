#pragma once

#include <map>

#include "lazuli/chess/mixture_part.h"

namespace lazuli::chess {

/// Opens several sources, such as those of a recipe's stages, and unpacks and cuts a file that they share only once.
class PositionOpener {
 public:
  struct Opened {
    Positions source;
    /// Whether any file has whole games. Their positions are alike, so it takes more of them to make a good mixture.
    bool has_games = false;
  };

  /// As open_mixture.
  absl::StatusOr<Opened> open(const std::vector<PositionFiles>& parts, const Graph& graph,
                              const PositionOptions& options);

 private:
  absl::StatusOr<SharedFiles> open_files(const PositionFiles& part);

  Unpacker unpacker_;
  std::map<std::pair<std::filesystem::path, std::optional<Format>>, std::shared_ptr<const PositionFile>> files_;
};

}  // namespace lazuli::chess
