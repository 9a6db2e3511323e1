// As much of a board as the networks need. An engine has its own, and only has to tell them what changes on it.
#pragma once

#include <array>
#include <cstdint>

namespace engine {

enum Colour : uint8_t { kWhite, kBlack };
enum PieceType : uint8_t { kPawn, kKnight, kBishop, kRook, kQueen, kKing, kNoPiece };

struct Piece {
  Colour colour = kWhite;
  PieceType type = kNoPiece;
};

struct Board {
  /// From a1 = 0 through h1 = 7 to h8 = 63.
  std::array<Piece, 64> squares;
  Colour mover = kWhite;

  bool is_occupied(int square) const { return squares[square].type != kNoPiece; }

  int king_of(int colour) const {
    int square = 0;
    while (square < 63 && (squares[square].type != kKing || squares[square].colour != colour)) ++square;
    return square;
  }

  int pieces() const {
    int count = 0;
    for (int square = 0; square < 64; ++square) count += is_occupied(square) ? 1 : 0;
    return count;
  }
};

/// How one side sees the board: from its own end, and perhaps mirrored. Its own pieces have the colour 0.
struct View {
  int side = kWhite;
  /// What squares are xor-ed with.
  int flip = 0;
  int king_bucket = 0;

  int colour_of(Piece piece) const { return piece.colour ^ side; }
  /// The piece's row in the table of the set "piece_square".
  int row_of(Piece piece, int square) const {
    return 768 * king_bucket + 384 * colour_of(piece) + 64 * piece.type + (square ^ flip);
  }

  bool operator==(const View&) const = default;
};

}  // namespace engine
