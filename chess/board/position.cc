#include "lazuli/chess/board/position.h"

#include <cstdlib>

#include "lazuli/chess/board/board.h"

namespace lazuli::chess {

static_assert(sizeof(Position) == 32);

std::vector<Move> legal_moves(const Position& position) {
  const Board board(position);
  std::vector<Move> moves;
  for (uint64_t pieces = board.own(); pieces != 0; pieces &= pieces - 1) {
    const int from = std::countr_zero(pieces);
    const uint64_t castles = board.type_at(from) == kKing ? board.castling_rooks() : 0;
    for (uint64_t rest = board.destinations(from) | castles; rest != 0; rest &= rest - 1) {
      for (const PieceType promotion : {kKnight, kBishop, kRook, kQueen}) {
        const Move move = board.move_to(from, std::countr_zero(rest), promotion);
        if (board.is_legal(move)) moves.push_back(move);
        if (move.kind() != Move::kPromotion) break;
      }
    }
  }
  return moves;
}

bool in_check(const Position& position) { return Board(position).in_check(); }

bool is_capture(const Position& position) {
  const Move move = position.move;
  return move != Move() && move.kind() != Move::kCastle && (position.occupied & bit_of(move.to())) != 0;
}

bool is_quiet(const Position& position) {
  const Move::Kind kind = position.move.kind();
  const bool changes_material = is_capture(position) || kind == Move::kEnPassant || kind == Move::kPromotion;
  return position.ply >= 16 && std::abs(position.score) <= 10000 && !changes_material && !in_check(position);
}

}  // namespace lazuli::chess
