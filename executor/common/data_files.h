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

/// Reads a file's `inputs` into memory. From a file of positions it reads at most `most`, including those without a
/// score.
absl::StatusOr<Arrays> load_data(const std::string& file, PositionFlags positions, const Graph& graph,
                                 const std::vector<NamedType>& inputs, int64_t most = INT64_MAX);

}  // namespace lazuli::executor
