// Stockfish's .nnue files, of version 15.1 and of the newest layout.
#pragma once

#include "lazuli/chess/nets/engine_files.h"
#include "lazuli/chess/nets/stockfish_net.h"

namespace lazuli::chess {

struct ImportedNet {
  /// That of stockfish_graph, with the file's description.
  Graph graph;
  /// For Parameters::set_all. Factorisers are left out, and start as zeros.
  Arrays weights;
};

/// An error names the offset.
absl::StatusOr<ImportedNet> parse_nnue(std::string_view bytes, const StockfishSizes& sizes = {});

/// The version whose features and export the graph has. If there is none, the error says what differs.
absl::StatusOr<StockfishVersion> stockfish_version_of(const Graph& graph);

/// Writes the file for a graph of that `version`, from the export of its own layout.
std::string nnue_bytes(StockfishVersion version, const Graph& graph, const Export& exported,
                       const StockfishSizes& sizes = {});

}  // namespace lazuli::chess
