// The same eight games in each format, which tests/peers/chess_games.py wrote with python-chess.
#pragma once

#include "lazuli/tests/support/testing.h"

namespace lazuli::testing {

inline constexpr std::array kAllFormats = {chess::Format::kText, chess::Format::kBulletformat,
                                           chess::Format::kViriformat, chess::Format::kBinpack};

inline std::string games_in(chess::Format format) {
  constexpr std::array kSuffixes = {"txt", "bf", "vf", "binpack"};
  return contents_of(std::string(LAZULI_SOURCE_FOLDER "/tests/chess/games.") + kSuffixes[static_cast<size_t>(format)]);
}

/// Of a file "games" with these contents.
inline absl::StatusOr<std::vector<chess::Position>> positions_in(std::string_view contents, chess::Format format,
                                                                 const chess::PositionOptions& options = {}) {
  const Folder folder;
  LZ_ASSIGN_OR_RETURN(const auto source,
                      chess::open_positions({folder.write("games", contents)}, format, Graph(), options));
  std::vector<chess::Position> all;
  for (int64_t block = 0; block < source->blocks(); ++block) {
    LZ_ASSIGN_OR_RETURN(const std::vector<chess::Position> positions, source->read(block));
    all.insert(all.end(), positions.begin(), positions.end());
  }
  return all;
}

}  // namespace lazuli::testing
