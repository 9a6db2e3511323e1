// What sets of features are computed with. They run for every sample of a run, and shuffled positions mispredict nearly
// every branch that depends on the board, so these have as few such branches as they can.
#pragma once

#include <array>
#include <cstring>
#include <optional>

#include "lazuli/chess/board/attacks.h"

namespace lazuli::chess {

/// The ranks 2 to 7. A FEN may have a pawn elsewhere, but sets that number the squares of pawns leave it out.
inline constexpr uint64_t kPawnRanks = 0x00FFFFFFFFFFFF00;
inline constexpr uint64_t kAFile = 0x0101010101010101;

/// Eight indices, for sets that compute several at once.
inline constexpr int kLanes = 8;
using Lanes = uint16_t __attribute__((vector_size(2 * kLanes)));

/// Stores first_row + each of `indices`. Interleaving with zeros widens them to 32 bits.
inline void store_indices(Lanes indices, int first_row, int32_t* slots) {
  static_assert(std::endian::native == std::endian::little);
  using WideLanes = int32_t __attribute__((vector_size(2 * kLanes)));
  const WideLanes first =
      std::bit_cast<WideLanes>(__builtin_shufflevector(indices, Lanes{}, 0, 8, 1, 9, 2, 10, 3, 11)) + first_row;
  const WideLanes second =
      std::bit_cast<WideLanes>(__builtin_shufflevector(indices, Lanes{}, 4, 12, 5, 13, 6, 14, 7, 15)) + first_row;
  std::memcpy(slots, &first, sizeof first);
  std::memcpy(slots + kLanes / 2, &second, sizeof second);
}

/// A position's pieces, in the forms that sets look them up by. A piece is its PieceType, plus Position::kBlack.
class PieceMap {
 public:
  explicit PieceMap(const Position& position) : occupied_(position.occupied) {
    // A rook that can castle has the only code with both of the bits 2 and 4. It becomes a plain rook.
    const auto with_plain_rooks = [](uint64_t codes) {
      return codes - (Position::kCastlingRook - kRook) * (codes >> 1 & codes >> 2 & 0x1111111111111111);
    };
    uint64_t low = with_plain_rooks(position.codes[0]);
    uint64_t high = with_plain_rooks(position.codes[1]);
    std::array<uint64_t, 4> has_bit = {};
    for (uint64_t rest = position.occupied; rest != 0; rest &= rest - 1) {
      piece_at_[std::countr_zero(rest)] = low & 15;
      for (int bit = 0; bit < 4; ++bit) has_bit[bit] |= kBitMasks[low & 15][bit] & rest & -rest;
      low = low >> 4 | high << 60;
      high >>= 4;
    }
    has_bit_ = has_bit;
  }

  /// The piece on an occupied square, as `side` sees it: Position::kBlack marks those of its opponent. White is side 0.
  unsigned piece_at(unsigned square, int side = 0) const { return piece_at_[square] ^ (side * Position::kBlack); }

  uint64_t occupied() const { return occupied_; }
  uint64_t squares_of(PieceType type) const {
    return occupied_ & matching(0, type) & matching(1, type) & matching(2, type);
  }
  uint64_t squares_of(PieceType type, int side) const {
    return squares_of(type) & matching(3, side * Position::kBlack);
  }
  int king_of(int side) const { return std::countr_zero(squares_of(kKing, side)) % 64; }

  /// What each side xors squares with, so that it plays up the board and has its king on the files a to d.
  std::array<int, 2> flips_to_queenside() const { return {king_of(0) % 8 / 4 * 7, (king_of(1) % 8 / 4 * 7) ^ 56}; }

 private:
  /// For each piece and each of its four bits, all ones if that is set.
  static constexpr auto kBitMasks = [] {
    std::array<std::array<uint64_t, 4>, 16> masks = {};
    for (uint64_t piece = 0; piece < 16; ++piece) {
      for (int bit = 0; bit < 4; ++bit) masks[piece][bit] = -(piece >> bit & 1);
    }
    return masks;
  }();

  /// The squares whose piece agrees with `piece` in this bit.
  uint64_t matching(int bit, int piece) const { return (piece >> bit & 1) != 0 ? has_bit_[bit] : ~has_bit_[bit]; }

  uint64_t occupied_;
  /// Only the occupied squares are set.
  std::array<uint8_t, 64> piece_at_;
  /// For each of the four bits of a piece, the squares that have it.
  std::array<uint64_t, 4> has_bit_;
};

/// A position, and its PieceMap once a set has asked for that. The sets of one input share it.
class MappedPosition {
 public:
  explicit MappedPosition(const Position& position) : position_(position) {}

  const Position& position() const { return position_; }
  const PieceMap& pieces() { return pieces_ ? *pieces_ : pieces_.emplace(position_); }

 private:
  const Position& position_;
  std::optional<PieceMap> pieces_;
};

}  // namespace lazuli::chess
