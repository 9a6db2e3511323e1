// Files of chess positions as data for a graph. docs/chess-data.md describes the formats.
#pragma once

#include <absl/status/statusor.h>

#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "lazuli/chess/features/features.h"
#include "lazuli/chess/filter.h"
#include "lazuli/chess/formats/format.h"
#include "lazuli/train/data/data_source.h"

namespace lazuli::chess {

/// Beside its features, a position has the inputs `score`, `result` (0, ½ or 1), `wdl` and `target`, which is
/// wdl * result + (1 - wdl) * sigmoid(score / eval_scale). All are from the mover's side. Features that have one of
/// these names take its place.
struct PositionOptions {
  /// By default it is that of the graph's FeatureSet, or else 0.25.
  std::optional<double> wdl;
  /// If set, wdl goes linearly to this at a run's last step. Outside training it is this.
  std::optional<double> final_wdl;
  /// By default it is that of the graph's FeatureSet, or else 400.
  std::optional<double> eval_scale;
  /// If set, these replace the graph's FeatureSet.
  std::optional<Features> features;
  std::optional<Filter> filter;
  /// Whether to read the positions that Stockfish's formats mark as having no score, too. Any of `rules` drops them.
  bool unscored = false;
  /// These apply as well as `filter`.
  FilterRules rules;
};

/// Some files, which may be compressed, as one part of a mixture.
struct PositionFiles {
  std::vector<std::filesystem::path> paths;
  /// By default each file's format follows from its contents.
  std::optional<Format> format;
  /// The part's share of the samples is its weight over the sum of all weights. Either every part has a weight, or none
  /// has, and every position then counts once.
  std::optional<double> weight;

  bool operator==(const PositionFiles&) const = default;
};

using Positions = std::shared_ptr<const RecordSource<Position>>;

/// Checks the layout of the files, and reads at most a sample of their positions. A bad one is an error, with its file
/// and its line or offset, when its block is read.
absl::StatusOr<Positions> open_mixture(const std::vector<PositionFiles>& parts, const Graph& graph,
                                       const PositionOptions& options = {});

inline absl::StatusOr<Positions> open_positions(const std::vector<std::filesystem::path>& files, const Graph& graph,
                                                const PositionOptions& options = {}) {
  return open_mixture({{files, std::nullopt, std::nullopt}}, graph, options);
}
inline absl::StatusOr<Positions> open_positions(const std::vector<std::filesystem::path>& files, Format format,
                                                const Graph& graph, const PositionOptions& options = {}) {
  return open_mixture({{files, format, std::nullopt}}, graph, options);
}

/// Computes all inputs for positions that are in memory.
absl::StatusOr<Arrays> encode_positions(std::span<const Position> positions, const Graph& graph,
                                        const PositionOptions& options = {});

}  // namespace lazuli::chess
