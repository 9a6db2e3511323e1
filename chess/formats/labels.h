// Scores and results as people and their tools spell them.
#pragma once

#include <absl/status/status.h>
#include <absl/strings/string_view.h>

#include "lazuli/chess/board/position.h"

namespace lazuli::chess {

/// Whose side a label is given from.
enum class Side : uint8_t { kWhite, kMover };

/// Reads whole centipawns, or a mate in so many moves, such as #3, #-3, M3, -M3 or "mate -3". A mate's score is 32000
/// less the plies to it, as in Stockfish.
absl::Status read_score(absl::string_view text, Side side, Position& position);
/// Reads a result from White's side.
absl::Status read_result(absl::string_view text, Position& position);

}  // namespace lazuli::chess
