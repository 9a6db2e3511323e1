// The rules of chess and Chess960, as far as the game formats need them.
#pragma once

#include <absl/status/status.h>

#include <algorithm>
#include <array>
#include <cstdint>

#include "lazuli/chess/board/attacks.h"

namespace lazuli::chess {

/// Checks that there are at most 32 pieces, all with codes up to `highest_type`, and one king a side. It clears the
/// codes that no piece has.
absl::Status check_pieces(Position& position, int highest_type = Position::kCastlingRook);

/// The ply of a full-move number, which counts from 1.
inline uint16_t ply_of_move_number(uint32_t number, bool black_to_move) {
  return 2 * std::clamp(number, 1U, 32767U) - (black_to_move ? 1 : 2);
}

/// Position::codes, from the code on each occupied square.
inline std::array<uint64_t, 2> pack_codes(uint64_t occupied, const std::array<uint8_t, 64>& code_at) {
  std::array<uint64_t, 2> codes = {};
  for (uint64_t& half : codes) {
    uint64_t word = 0;
    for (int shift = 0; shift < 64 && occupied != 0; shift += 4, occupied &= occupied - 1)
      word |= uint64_t{code_at[std::countr_zero(occupied)]} << shift;
    half = word;
  }
  return codes;
}

/// A position in the form in which moves can be generated and played: bitboards, and the piece on each square.
class Board {
 public:
  /// It drops a castling right or an en-passant square that the pieces rule out.
  explicit Board(const Position& position);

  /// The result has no score, result or move.
  Position position() const;

  bool black_to_move() const { return black_; }
  uint64_t own() const { return sides_[black_]; }
  uint64_t theirs() const { return sides_[!black_]; }
  PieceType type_at(int square) const { return Position::type_of(codes_[square]); }
  /// The mover's rooks that have their castling right.
  uint64_t castling_rooks() const { return castling_ & own(); }
  bool promotes(int from) const { return type_at(from) == kPawn && from / 8 == (black_ ? 1 : 6); }
  bool in_check() const { return is_attacked(king(black_), !black_); }

  /// The squares to which the mover's piece at `from` could go if checks did not count. Castling is left out.
  uint64_t destinations(int from) const;
  /// Makes the Move to one of those squares, or to a castling rook.
  Move move_to(int from, int to, PieceType promotion) const;
  /// If the move is not legal, this returns false, and the board is of no further use.
  bool play_if_legal(Move move);
  bool is_legal(Move move) const { return Board(*this).play_if_legal(move); }

 private:
  /// Whether play() can make the move. It may still leave the king in check.
  bool is_playable(Move move) const;
  void play(Move move);
  uint64_t occupied() const { return sides_[0] | sides_[1]; }
  int king(bool black) const { return std::countr_zero(types_[kKing] & sides_[black]); }
  bool is_attacked(int square, bool by_black) const;
  /// Sets the en-passant square, but only if a pawn can legally capture there. Binpack's numbering of moves depends on
  /// that rule.
  void offer_en_passant(int square);
  void lose_castling_rights(uint64_t squares);
  void put(int square, int code);
  void clear(int square);

  /// Bitboards for White and Black, and for each PieceType.
  std::array<uint64_t, 2> sides_ = {};
  std::array<uint64_t, 6> types_ = {};
  /// The code of the piece on each occupied square, as in a Position.
  std::array<uint8_t, 64> codes_ = {};
  uint64_t castling_ = 0;
  int en_passant_ = kNoSquare;
  uint16_t ply_;
  bool black_;
};

}  // namespace lazuli::chess
