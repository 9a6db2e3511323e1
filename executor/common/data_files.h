// The files that commands read and write.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "lazuli/lazuli.h"

namespace lazuli::executor {

struct PositionFlags {
  /// Without one, data files hold arrays.
  std::optional<chess::Format> format;
  chess::PositionOptions options;
};

/// Files of positions to stream, or the `inputs` in one file of arrays.
absl::StatusOr<Data> open_data(const std::vector<std::string>& files, const PositionFlags& positions,
                               const Graph& graph, const std::vector<NamedType>& inputs);

/// Reads a file's `inputs` into memory. From a file of positions it reads at most `most`, including those without a
/// score.
absl::StatusOr<Arrays> load_data(const std::string& file, PositionFlags positions, const Graph& graph,
                                 const std::vector<NamedType>& inputs, int64_t most = INT64_MAX);

}  // namespace lazuli::executor
