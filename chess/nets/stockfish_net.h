// Stockfish's networks as graphs. They round wherever the engine does, so their floats follow its integers.
#pragma once

#include <absl/status/statusor.h>

#include <array>
#include <cstdint>

#include "lazuli/graph/graph.h"

namespace lazuli::chess {

enum class StockfishVersion : uint8_t { k15, kNewest };

/// The order of the tensors in the graph's ExportLayout. The last two are only in the newest network.
enum StockfishTensor : uint8_t {
  kTransformerBias,
  kPieceWeights,
  kPiecePsqt,
  /// The weights and then the bias of each of the three layers, with all layer stacks side by side.
  kFirstLayerWeights,
  kThreatWeights = kFirstLayerWeights + 6,
  kThreatPsqt,
};

inline constexpr int kLayerStacks = 8;

/// Stockfish has only these sizes. Others give files that are small enough to fuzz.
struct StockfishSizes {
  int64_t width = 1024;
  int64_t rows_of_king_square = 704;
  /// The rows of the threat tables: the threats, and then the pawn pairs.
  std::array<int64_t, 2> threat_rows = {59808, 4560};
};

/// The network with its features, its loss and its export. The output "eval" is the score over 600, in Stockfish's
/// internal units. A tensor of the export is a parameter, or the sum of a parameter and a factoriser.
absl::StatusOr<Graph> stockfish_graph(StockfishVersion version, const StockfishSizes& sizes = {});

}  // namespace lazuli::chess
