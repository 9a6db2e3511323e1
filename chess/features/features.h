// What a network sees of a position.
#pragma once

#include <absl/status/statusor.h>

#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "lazuli/chess/board/position.h"
#include "lazuli/graph/graph.h"

namespace lazuli::chess {

/// How the number of pieces chooses an output bucket. With n = ceil(32 / output_buckets), it is (pieces - 2) / n for
/// bullet, and (pieces - 1) / n for Stockfish.
enum class BucketRule : uint8_t { kBullet, kStockfish };

/// The inputs of an NNUE. `stm` and `ntm` list the indices of a position's features as the side to move and the other
/// side see it, padded with -1. `stm_threats` and `ntm_threats` are two more such lists, and `bucket` is the output
/// bucket. docs/chess-nets.md defines the sets of features.
struct FeatureSet {
  /// For the set "piece_square". Either empty, or the bucket for each square of a side's king. It has 64 entries, or
  /// with `mirror` 32, for the files a to d.
  std::vector<int64_t> king_buckets;
  /// For that set: a side whose king is on the files e to h sees the board with left and right swapped.
  bool mirror = false;
  int64_t output_buckets = 8;

  /// The sets that `stm` and `ntm` list, joined with "+". The indices of each start after those of the sets before it.
  std::string set = "piece_square";
  /// The same for `stm_threats` and `ntm_threats`.
  std::string threat_set = "threats+pawn_pairs";
  /// By default it is Stockfish's if `set` has "stockfish", and otherwise bullet's.
  std::optional<BucketRule> bucket_rule;
  /// This network's own defaults for those of PositionOptions.
  std::optional<double> wdl;
  std::optional<double> eval_scale;
};

/// Inputs of the user's own, of any number and width.
struct Features {
  /// Change it when their meaning changes: files and checkpoints know them by it alone.
  std::string name;
  /// Every input must be batched.
  std::vector<NamedType> inputs;
  /// Overwrites an array for each of `inputs`, with a row for each position. Several threads call it at once.
  std::function<void(std::span<const Position> positions, const Arrays& arrays)> fill;
};

/// Stores the features in the graph, and so in its files. A graph with none stored has those of FeatureSet().
absl::Status set_features(Graph& graph, const FeatureSet& features);
/// Stores only the name, so that the graph is refused with any other features.
absl::Status set_own_features(Graph& graph, const Features& features);

/// The FeatureSet that the graph has stored. It is an error if the graph is for features of the user's own.
absl::StatusOr<FeatureSet> feature_set_of(const Graph& graph);
/// Internal: the name of the features that a graph has stored, or an empty string if it has none.
std::string stored_features(const Graph& graph);
/// Internal: that name for any FeatureSet.
inline constexpr const char* kStandardKind = "chess";

}  // namespace lazuli::chess
