// A feature for each piece on its square:
//
//   index = 768 * bucket of the side's king + 384 * (the piece is the opponent's) + 64 * type + square
//
// This runs for every sample of a run, so it handles eight pieces at a time in 16-bit lanes, and never branches on a
// board, which shuffled positions would mispredict. With at most 64 king buckets, every index fits in 16 bits.
#include <algorithm>
#include <cstring>

#include "lazuli/chess/features/index_set.h"

namespace lazuli::chess {
namespace {

using PieceLanes = std::array<Lanes, kMaxPieces / kLanes>;

/// The occupied files of one rank. kRankPieces has an entry for each of the rank's 256 occupancies.
struct RankPieces {
  std::array<uint16_t, kLanes> files;
  int count;
};
constexpr std::array<RankPieces, 256> kRankPieces = [] {
  std::array<RankPieces, 256> ranks = {};
  for (unsigned bits = 0; bits < 256; ++bits) {
    for (int file = 0; file < 8; ++file) {
      if ((bits >> file & 1) != 0) ranks[bits].files[ranks[bits].count++] = file;
    }
  }
  return ranks;
}();

/// Lists the occupied squares in rising order, and returns their number. Each rank stores a whole vector, whose unused
/// lanes the next rank overwrites.
int list_squares(uint64_t occupied, PieceLanes& squares) {
  std::array<uint16_t, 64 + kLanes> list;
  std::fill_n(list.begin(), kMaxPieces, 0);
  int count = 0;
  for (uint16_t first = 0; first < 64; first += 8) {
    const RankPieces& rank = kRankPieces[occupied >> first & 255];
    const Lanes on_rank = std::bit_cast<Lanes>(rank.files) + first;
    std::memcpy(&list[count], &on_rank, sizeof on_rank);
    count += rank.count;
  }
  std::memcpy(&squares, &list, sizeof squares);
  return count;
}

/// Unpacks the 4-bit codes into a lane each. Every 16-bit word of four codes is copied into four lanes. A
/// multiplication then moves each lane's own code to the top, and a shift brings it down.
PieceLanes list_codes(const Position& position) {
  const auto fours = std::bit_cast<Lanes>(position.codes);
  const Lanes to_top = {4096, 256, 16, 1, 4096, 256, 16, 1};
  const Lanes low = __builtin_shufflevector(fours, fours, 0, 0, 1, 1, 2, 2, 3, 3);
  const Lanes high = __builtin_shufflevector(fours, fours, 4, 4, 5, 5, 6, 6, 7, 7);
  return {__builtin_shufflevector(low, low, 0, 1, 0, 1, 2, 3, 2, 3) * to_top >> 12,
          __builtin_shufflevector(low, low, 4, 5, 4, 5, 6, 7, 6, 7) * to_top >> 12,
          __builtin_shufflevector(high, high, 0, 1, 0, 1, 2, 3, 2, 3) * to_top >> 12,
          __builtin_shufflevector(high, high, 4, 5, 4, 5, 6, 7, 6, 7) * to_top >> 12};
}

/// How one side turns a plain index into its own: index = (plain ^ flip) + offset. The flip turns the board for Black
/// and mirrors it, and the offset selects the king's bucket.
struct Perspective {
  uint16_t flip = 0;
  uint16_t offset = 0;

  Lanes apply(Lanes plain) const { return (plain ^ flip) + offset; }
};

Perspective perspective_of(const FeatureSet& set, const PieceLanes& squares, const PieceLanes& codes, bool black) {
  Perspective view = {.flip = static_cast<uint16_t>(black ? 56 : 0)};
  if (!set.mirror && set.king_buckets.empty()) return view;

  // Only the king's lane keeps its square. Multiplying by 0x0001000100010001 sums four lanes into the top one.
  const uint16_t code = black ? kKing + Position::kBlack : kKing;
  Lanes found = {};
  for (size_t i = 0; i < codes.size(); ++i) found |= squares[i] & std::bit_cast<Lanes>(codes[i] == code);
  const auto [low, high] = std::bit_cast<std::array<uint64_t, 2>>(found);
  uint64_t king = (low | high) * 0x0001000100010001 >> 48 & 63;

  // A king on the files e to h mirrors the board, which flips the three bits of the file.
  view.flip ^= set.mirror ? king % 8 / 4 * 7 : 0;
  king ^= view.flip;
  if (!set.king_buckets.empty()) view.offset = 768 * set.king_buckets[set.mirror ? king / 8 * 4 + king % 8 : king];
  return view;
}

/// Writes the indices of one position for White and for Black, and returns the number of pieces.
int fill_perspectives(const FeatureSet& set, MappedPosition& mapped, int first_row, int32_t* white, int32_t* black) {
  const Position& position = mapped.position();
  PieceLanes squares;
  const int count = list_squares(position.occupied, squares);
  const PieceLanes codes = list_codes(position);
  const Perspective whites = perspective_of(set, squares, codes, false);
  const Perspective blacks = perspective_of(set, squares, codes, true);

  // A comparison of vectors gives all ones in the lanes where it holds, so its result serves as a mask.
  for (size_t i = 0; i < codes.size(); ++i) {
    // A rook that can castle counts as a plain rook.
    const Lanes type = codes[i] & 7;
    const Lanes castles = std::bit_cast<Lanes>(type == Position::kCastlingRook) & (Position::kCastlingRook - kRook);
    const Lanes own = 64 * (type - castles) + squares[i];

    // Each side finds the opponent's pieces 384 further on.
    const auto is_white = std::bit_cast<Lanes>(type == codes[i]);
    store_indices(whites.apply(own + (~is_white & 384)), first_row, white + i * kLanes);
    store_indices(blacks.apply(own + (is_white & 384)), first_row, black + i * kLanes);
  }
  return count;
}

}  // namespace

IndexSet piece_square_set(const FeatureSet& settings) {
  const int64_t buckets = settings.king_buckets.empty() ? 1 : 1 + std::ranges::max(settings.king_buckets);
  return {static_cast<int>(768 * buckets), kMaxPieces, std::bind_front(fill_perspectives, settings)};
}

}  // namespace lazuli::chess
