// HalfKAv2_hm, Stockfish's features for pieces. Each side has its king on the files e to h, and a bucket for each
// square that the king can then have. Both kings share one plane, since they are never on the same square:
//
//   index = 704 * (4 * (7 - king's rank) + 7 - king's file) + 64 * min(2 * type + (the piece is the opponent's), 10) +
//   square
#include <algorithm>

#include "lazuli/chess/features/index_set.h"

namespace lazuli::chess {
namespace {

constexpr int kKingPlane = 10;
constexpr int kRowsPerKingSquare = 64 * (kKingPlane + 1);

int list_half_ka(MappedPosition& position, int first_row, int32_t* white, int32_t* black) {
  const PieceMap& pieces = position.pieces();
  std::array flips = pieces.flips_to_queenside();
  std::array<int, 2> first_rows;
  for (int side = 0; side < 2; ++side) {
    flips[side] ^= 7;
    const int king = pieces.king_of(side) ^ flips[side];
    first_rows[side] = first_row + kRowsPerKingSquare * (4 * (7 - king / 8) + 7 - king % 8);
  }

  const std::array lists = {white, black};
  int count = 0;
  for (uint64_t rest = pieces.occupied(); rest != 0 && count < kMaxPieces; rest &= rest - 1, ++count) {
    const int square = std::countr_zero(rest);
    for (int side = 0; side < 2; ++side) {
      const auto piece = pieces.piece_at(square, side);
      const int plane = std::min<int>(2 * (piece % Position::kBlack) + piece / Position::kBlack, kKingPlane);
      lists[side][count] = first_rows[side] + 64 * plane + (square ^ flips[side]);
    }
  }
  return count;
}

}  // namespace

IndexSet stockfish_set(const FeatureSet& /*settings*/) { return {32 * kRowsPerKingSquare, kMaxPieces, list_half_ka}; }

}  // namespace lazuli::chess
