// The features "threats+pawn_pairs": their rows, and those that one piece brings to a board or takes from it.
#pragma once

#include <algorithm>
#include <cstdlib>

#include "board.h"

namespace engine {

inline constexpr int kThreatRows = 59808;
inline constexpr int kPawnPairRows = 4560;
inline constexpr int kNoRow = -1;

/// Whether a piece attacks `to` from `from` on an empty board. Colour 0 plays up the board.
inline bool attacks_on_empty_board(int colour, int type, int from, int to) {
  const int files = std::abs(to % 8 - from % 8);
  const int ranks = to / 8 - from / 8;
  const bool is_diagonal = files == std::abs(ranks);
  const bool is_straight = files == 0 || ranks == 0;
  if (type == kPawn) return from >= 8 && from < 56 && files == 1 && ranks == (colour == 0 ? 1 : -1);
  if (type == kKnight) return files * std::abs(ranks) == 2;
  return from != to && ((type != kRook && is_diagonal) || (type != kBishop && is_straight));
}

/// Threats are numbered by the attacker's colour and type, the victim's colour and type, and then their two squares.
class ThreatRows {
 public:
  ThreatRows() {
    int rows = 0;
    for (int attacker = 0; attacker < kPieces; ++attacker) {
      int attacks = 0;
      for (int squares = 0; squares < 64 * 64; ++squares) {
        const bool is_attack = attacks_on_empty_board(attacker / kKing, attacker % kKing, squares / 64, squares % 64);
        place_[attacker][squares] = static_cast<int16_t>(is_attack ? attacks++ : kNoRow);
      }
      for (int victim = 0; victim < kPieces; ++victim) {
        const bool counts = kCounts[attacker % kKing][victim % kKing] == 'x';
        first_row_[attacker][victim] = counts ? rows : kNoRow;
        if (counts) rows += attacks;
      }
    }
  }

  /// The row for the piece on `from` against that on `to`, if nothing stood between them, or else kNoRow.
  int row_of(const Board& board, const View& view, int from, int to) const {
    const Piece attacker = board.squares[from];
    const Piece victim = board.squares[to];
    if (attacker.type == kKing || victim.type == kKing) return kNoRow;

    // Two pieces of one type attack each other, and only the attack from the higher square counts.
    if (attacker.type == victim.type && (from ^ view.flip) < (to ^ view.flip)) return kNoRow;

    const int piece = kKing * view.colour_of(attacker) + attacker.type;
    const int first = first_row_[piece][kKing * view.colour_of(victim) + victim.type];
    const int place = place_[piece][64 * (from ^ view.flip) + (to ^ view.flip)];
    return first == kNoRow || place == kNoRow ? kNoRow : first + place;
  }

 private:
  /// Five types in two colours. Kings take no part.
  static constexpr int kPieces = 2 * kKing;
  /// For each attacker, its victims. Both are in the order P N B R Q.
  static constexpr std::array<const char*, 5> kCounts = {".x.x.", "xxxxx", "xxxx.", "xxxx.", "xxxxx"};

  std::array<std::array<int, kPieces>, kPieces> first_row_;
  std::array<std::array<int16_t, 64 * 64>, kPieces> place_;
};

inline const ThreatRows kThreats;

/// The first piece that repeating a step from `square` meets, or -1.
inline int first_piece(const Board& board, int square, int files, int ranks, bool slides) {
  for (int file = square % 8 + files, rank = square / 8 + ranks; std::min(file, rank) >= 0 && std::max(file, rank) < 8;
       file += files, rank += ranks) {
    if (board.is_occupied(8 * rank + file)) return 8 * rank + file;
    if (!slides) break;
  }
  return -1;
}

/// Calls change(row, +1) for each threat that exists only because a piece is on `square`, and change(row, -1) for each
/// that it blocks.
template <typename Change>
void for_each_threat_of(const Board& board, const View& view, int square, Change change) {
  const auto both_ways = [&](int one, int other, int sign) {
    if (one < 0 || other < 0) return;
    for (const int row : {kThreats.row_of(board, view, one, other), kThreats.row_of(board, view, other, one)}) {
      if (row != kNoRow) change(row, sign);
    }
  };

  // Four lines and four pairs of knight's moves pass through a square.
  constexpr std::array<std::array<int, 2>, 8> kSteps = {
      {{1, 0}, {0, 1}, {1, 1}, {1, -1}, {1, 2}, {2, 1}, {2, -1}, {1, -2}}};
  for (const auto [files, ranks] : kSteps) {
    const bool is_line = std::abs(files * ranks) < 2;
    const int ahead = first_piece(board, square, files, ranks, is_line);
    const int behind = first_piece(board, square, -files, -ranks, is_line);
    both_ways(square, ahead, +1);
    both_ways(square, behind, +1);
    if (is_line) both_ways(ahead, behind, -1);
  }
}

/// Calls change(row, +1) for each pawn that makes a pair with the piece on `square`.
template <typename Change>
void for_each_pawn_pair_of(const Board& board, const View& view, int square, Change change) {
  const auto is_pawn = [&](int at) { return at >= 8 && at < 56 && board.squares[at].type == kPawn; };
  const auto id_of = [&](int at) { return 48 * view.colour_of(board.squares[at]) + (at ^ view.flip) - 8; };
  if (!is_pawn(square)) return;
  for (int other = 8; other < 56; ++other) {
    if (other == square || !is_pawn(other) || std::abs(other % 8 - square % 8) > 1) continue;
    const int high = std::max(id_of(square), id_of(other));
    change(kThreatRows + high * (high - 1) / 2 + std::min(id_of(square), id_of(other)), +1);
  }
}

}  // namespace engine
