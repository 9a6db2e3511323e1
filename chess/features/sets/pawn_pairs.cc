// Stockfish's features for pawn structure: one for any two pawns, of either colour, that are at most one file apart.
// Each side has its king on the files a to d.
//
//   id = 48 * (the pawn is the opponent's) + square - 8
//   index = high * (high - 1) / 2 + low, for the higher and the lower id
#include "lazuli/chess/features/index_set.h"

namespace lazuli::chess {
namespace {

using SignedLanes = int16_t __attribute__((vector_size(2 * kLanes)));

/// For numbers, and for lanes of them.
template <typename Id>
Id pair_index(Id one, Id other) {
  const Id high = one > other ? one : other;
  return (high * (high - 1) >> 1) + (one + other - high);
}

/// Swaps ranks and files, by swapping ever smaller blocks across the diagonal.
uint64_t transposed(uint64_t squares) {
  const auto swap_blocks = [&](uint64_t blocks, int distance) {
    const uint64_t differing = (squares ^ squares >> distance) & blocks;
    squares ^= differing | differing << distance;
  };
  swap_blocks(0x00000000F0F0F0F0, 28);
  swap_blocks(0x0000CCCC0000CCCC, 14);
  swap_blocks(0x00AA00AA00AA00AA, 7);
  return squares;
}

/// The pawns are taken file by file. A pawn's partners among the earlier ones are then the latest few, so its indices
/// are computed for the latest eight at once, and only those of its partners are counted.
int list_pawn_pairs(MappedPosition& position, int first_row, int32_t* white, int32_t* black) {
  const PieceMap& pieces = position.pieces();
  const std::array flips = pieces.flips_to_queenside();
  const std::array lists = {white, black};

  uint64_t by_file = transposed(pieces.squares_of(kPawn) & kPawnRanks);
  const uint64_t too_far_left = running_counts(by_file) << 16;  // A byte for each file.

  std::array<std::array<int, kMaxPieces>, 2> ids;
  std::array<SignedLanes, 2> latest = {};
  int count = 0;
  for (int pawn = 0; by_file != 0; by_file &= by_file - 1, ++pawn) {
    const unsigned file = std::countr_zero(by_file) / 8U;
    const unsigned square = std::countr_zero(by_file) % 8U * 8 + file;
    const int partners = pawn - static_cast<int>(too_far_left >> 8 * file & 255);

    for (int side = 0; side < 2; ++side) {
      const int id = ids[side][pawn] =
          48 * (pieces.piece_at(square, side) / Position::kBlack) + (square ^ flips[side]) - 8;
      const SignedLanes own = SignedLanes{} + static_cast<int16_t>(id);
      store_indices(std::bit_cast<Lanes>(pair_index(own, latest[side])), first_row, lists[side] + count);
      latest[side] = __builtin_shufflevector(latest[side], SignedLanes{}, 8, 0, 1, 2, 3, 4, 5, 6);
      latest[side][0] = static_cast<int16_t>(id);
    }
    for (int partner = kLanes; partner < partners; ++partner) {
      for (int side = 0; side < 2; ++side)
        lists[side][count + partner] = first_row + pair_index(ids[side][pawn], ids[side][pawn - 1 - partner]);
    }
    count += partners;
  }
  return count;
}

}  // namespace

IndexSet pawn_pairs_set(const FeatureSet& /*settings*/) {
  const auto pairs_among = [](int pawns) { return pawns * (pawns - 1) / 2; };
  return {pairs_among(96), pairs_among(kMaxPieces) + kLanes, list_pawn_pairs};
}

}  // namespace lazuli::chess
