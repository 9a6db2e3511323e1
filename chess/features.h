// What a network sees of a position.
#pragma once

#include <absl/status/statusor.h>

#include <functional>
#include <span>
#include <string>
#include <vector>

#include "lazuli/chess/position.h"
#include "lazuli/graph/graph.h"

namespace lazuli::chess {

/// The standard piece-square inputs of an NNUE. `stm` and `ntm`, both i32 [batch, 32], list an index for each piece as
/// the side to move and the other side see it, padded with -1. Each side sees the board from its own end:
///
///   index = 768 * bucket of its king + 384 * (the piece is the opponent's) + 64 * type + square.
///
/// `bucket`, i32 [batch], is the output bucket: (pieces - 2) / ceil(32 / output_buckets).
struct FeatureSet {
  /// Either empty, or the bucket for each square of a side's king. It has 64 entries, or with `mirror` 32, for the
  /// files a to d.
  std::vector<int64_t> king_buckets;
  /// A side whose king is on the files e to h sees the board with left and right swapped.
  bool mirror = false;
  int64_t output_buckets = 8;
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

/// The features of a FeatureSet that the graph has stored.
absl::StatusOr<Features> features_of(const Graph& graph);

}  // namespace lazuli::chess
