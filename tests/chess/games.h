// The same eight games in each format, which tests/peers/chess_games.py wrote with python-chess.
#pragma once

#include <algorithm>

#include "lazuli/tests/support/testing.h"

namespace lazuli::testing {

inline constexpr std::array kAllFormats = {chess::Format::kText, chess::Format::kBulletformat,
                                           chess::Format::kViriformat, chess::Format::kBinpack, chess::Format::kPlain};

inline std::string games_in(chess::Format format) {
  constexpr std::array kSuffixes = {"txt", "bf", "vf", "binpack", "plain"};
  return contents_of(std::string(LAZULI_SOURCE_FOLDER "/tests/chess/games.") + kSuffixes[static_cast<size_t>(format)]);
}

inline absl::StatusOr<std::vector<chess::Position>> all_positions(const chess::Positions& source, uint64_t seed = 0) {
  std::vector<chess::Position> all;
  for (int64_t block = 0; block < source->blocks(); ++block) {
    LZ_ASSIGN_OR_RETURN(const std::vector<chess::Position> positions, source->read_at_random(block, seed));
    all.insert(all.end(), positions.begin(), positions.end());
  }
  return all;
}

/// Of a file "games" with these contents.
inline absl::StatusOr<std::vector<chess::Position>> positions_in(std::string_view contents,
                                                                 std::optional<chess::Format> format = std::nullopt,
                                                                 const chess::PositionOptions& options = {}) {
  const Folder folder;
  LZ_ASSIGN_OR_RETURN(const auto source,
                      chess::open_mixture({{{folder.write("games", contents)}, format}}, Graph(), options));
  return all_positions(source);
}

/// All but the move.
inline bool are_alike(const std::vector<chess::Position>& a, const std::vector<chess::Position>& b) {
  const auto facts = [](const chess::Position& p) {
    return std::tuple(p.occupied, p.codes, p.score, p.ply, p.en_passant, int{p.result}, bool{p.black_to_move},
                      bool{p.has_score}, bool{p.has_result});
  };
  return std::ranges::equal(a, b, {}, facts, facts);
}

inline std::string repeated(std::string_view text, int times) {
  std::string all;
  for (int i = 0; i < times; ++i) all += text;
  return all;
}

}  // namespace lazuli::testing
