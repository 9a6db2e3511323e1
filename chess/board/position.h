// A chess position with its labels. Squares count from a1 = 0 through h1 = 7 to h8 = 63.
#pragma once

#include <absl/status/statusor.h>

#include <array>
#include <bit>
#include <cstdint>
#include <string_view>
#include <vector>

namespace lazuli::chess {

enum PieceType : uint8_t { kPawn, kKnight, kBishop, kRook, kQueen, kKing };

inline constexpr int kNoSquare = 64;
inline constexpr int kMaxPieces = 32;

struct Piece {
  bool black = false;
  PieceType type = kPawn;
  int square = 0;
};

/// A move in 16 bits. Castling is encoded as the king taking its own rook, in Chess960 too.
class Move {
 public:
  enum Kind : uint8_t { kPlain, kEnPassant, kCastle, kPromotion };

  /// No move.
  Move() = default;
  Move(int from, int to, Kind kind = kPlain, PieceType promotion = kKnight)
      : bits_((from & 63) | (to & 63) << 6 | (kind == kPromotion ? (promotion - kKnight) & 3 : 0) << 12 | kind << 14) {}

  int from() const { return bits_ & 63; }
  int to() const { return bits_ >> 6 & 63; }
  Kind kind() const { return static_cast<Kind>(bits_ >> 14); }
  /// For a kPromotion.
  PieceType promotion() const { return static_cast<PieceType>(kKnight + (bits_ >> 12 & 3)); }
  bool operator==(const Move& other) const = default;

 private:
  /// From the lowest bit: from (6 bits), to (6), the promotion (2) and the kind (2).
  uint16_t bits_ = 0;
};

/// 32 bytes, so that millions fit a shuffle buffer. The readers give at most 32 pieces, and one king a side.
/// Bulletformat has turned its boards so that White is always to move.
struct Position {
  static constexpr int kCastlingRook = 6;
  static constexpr int kBlack = 8;
  static constexpr uint16_t kUnknownPly = UINT16_MAX;

  /// A bit for each square.
  uint64_t occupied = 0;
  /// Four bits for each occupied square, from the lowest up: its PieceType or kCastlingRook, plus kBlack.
  /// The rest are 0.
  std::array<uint64_t, 2> codes = {};
  /// In centipawns, from the mover's side.
  int16_t score = 0;
  /// The move that was played, if the file has a legal one.
  Move move;
  /// The number of half-moves since the start of the game.
  uint16_t ply = kUnknownPly;
  uint8_t en_passant = kNoSquare;
  /// For the mover: 0 is a loss, 1 a draw and 2 a win.
  uint8_t result : 2 = 1;
  bool black_to_move : 1 = false;
  /// Text may lack one of the two labels. The score is then 0, or the result a draw.
  bool has_score : 1 = true;
  bool has_result : 1 = true;

  /// Calls visit(square, code) for each piece, by rising square.
  template <typename Visit>
  void for_each_code(Visit visit) const {
    uint64_t rest = occupied;
    for (uint64_t word : codes) {
      for (int i = 0; i < kMaxPieces / 2 && rest != 0; ++i, rest &= rest - 1, word >>= 4)
        visit(std::countr_zero(rest), static_cast<int>(word & 15));
    }
  }
  /// Calls visit(piece) in that order.
  template <typename Visit>
  void for_each_piece(Visit visit) const {
    for_each_code([&](int square, int code) { visit(Piece{code >= kBlack, type_of(code), square}); });
  }
  static constexpr PieceType type_of(int code) { return (code & 7) > kKing ? kRook : static_cast<PieceType>(code & 7); }
};

/// All fields after the side to move are optional. Castling rights may be Chess960's, as files or as KQkq.
absl::StatusOr<Position> parse_fen(std::string_view fen);

/// Both functions are about the side to move.
std::vector<Move> legal_moves(const Position& position);
bool in_check(const Position& position);

/// Whether Position::move takes a piece on the square that it goes to, which leaves out en passant.
bool is_capture(const Position& position);

/// The usual filter for training data. It is false before ply 16, in check, before a capture or a promotion, and for a
/// score beyond ±10000. A ply or a move that is not known does not count against a position.
bool is_quiet(const Position& position);

}  // namespace lazuli::chess
