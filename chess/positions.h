// Files of chess positions as data for a graph. docs/chess.md describes the formats.
#pragma once

#include <absl/status/statusor.h>

#include <array>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "lazuli/chess/features.h"
#include "lazuli/train/data/data_source.h"

namespace lazuli::chess {

enum class Format : uint8_t { kText, kBulletformat, kViriformat, kBinpack };
/// Internal.
inline constexpr std::array<const char*, 4> kFormatNames = {"text", "bulletformat", "viriformat", "binpack"};

/// Which positions are read. Filter() is the usual one.
struct Filter {
  /// Change it when the choice changes: checkpoints know the filter by it alone.
  std::string name = "quiet";
  /// Several threads call it at once.
  std::function<bool(const Position&)> accepts = is_quiet;
};

/// Beside its features, a position has the inputs `score`, i32 [batch], and `target`, f32 [batch, 1]. Both are from the
/// mover's side, and target = wdl * result + (1 - wdl) * sigmoid(score / eval_scale), for a result of 0, ½ or 1.
/// Features that have one of these names take its place.
struct PositionOptions {
  double wdl = 0.25;
  /// If set, wdl goes linearly to this at a run's last step. Outside training it is this.
  std::optional<double> final_wdl;
  double eval_scale = 400;
  /// If set, these replace the graph's FeatureSet.
  std::optional<Features> features;
  std::optional<Filter> filter;
  /// Whether to read binpack's positions that have no score, too.
  bool unscored = false;
};

/// Checks the layout of the files, and reads no positions yet. A bad one is an error, with its file and its line or
/// offset, when its block is read.
absl::StatusOr<std::shared_ptr<const RecordSource<Position>>> open_positions(
    const std::vector<std::filesystem::path>& files, Format format, const Graph& graph,
    const PositionOptions& options = {});

/// Computes all inputs for positions that are in memory.
absl::StatusOr<Arrays> encode_positions(std::span<const Position> positions, const Graph& graph,
                                        const PositionOptions& options = {});

}  // namespace lazuli::chess
