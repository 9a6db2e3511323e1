#include "lazuli/chess/board/board.h"

#include <algorithm>

#include "lazuli/base/status.h"

namespace lazuli::chess {
namespace {

/// The lowest bit of each of the sixteen 4-bit codes in a word. A multiple of it has one value in every code.
constexpr uint64_t kEachCode = 0x1111111111111111;

// These errors are made out of line, so that the check of each position stays small.

[[gnu::cold]] absl::Status too_many_pieces(int pieces) {
  return invalid("the board has %d pieces; the most is %d", pieces, kMaxPieces);
}

[[gnu::cold]] absl::Status wrong_kings(uint64_t white, uint64_t black) {
  return invalid("each side needs one king, but they have %d and %d", count_of(white), count_of(black));
}

/// The squares from `a` to `b`, with both included.
uint64_t span_of(int a, int b) { return (bit_of(std::max(a, b)) << 1) - bit_of(std::min(a, b)); }

/// The squares on which the king and the rook end after castling.
std::pair<int, int> castled(Move move) {
  const int a_file = move.from() & 56;  // The first square of the king's rank.
  const bool is_queenside = move.to() < move.from();
  return is_queenside ? std::pair(a_file + 2, a_file + 3) : std::pair(a_file + 6, a_file + 5);
}

}  // namespace

absl::Status check_pieces(Position& position, int highest_type) {
  const int pieces = count_of(position.occupied);
  if (pieces > kMaxPieces) return too_many_pieces(pieces);

  // Clear the codes beyond the last piece. The shift is made in two halves because one of 64 bits is undefined.
  const auto first_codes = [](int count) { return (uint64_t{1} << 2 * count << 2 * count) - 1; };
  const int in_first_word = std::min(pieces, 16);
  const uint64_t low = position.codes[0] &= first_codes(in_first_word);
  const uint64_t high = position.codes[1] &= first_codes(pieces - in_first_word);

  // This tests all codes of a word at once. Adding 7 - type to a code's three type bits carries into its fourth bit
  // exactly if they are above `type`.
  const auto types_above = [](uint64_t word, int type) {
    return ((word & kEachCode * 7) + kEachCode * (7 - type)) & kEachCode * 8;
  };
  if ((types_above(low, highest_type) | types_above(high, highest_type)) != 0)
    return absl::InvalidArgumentError("the board has a code that is no piece");

  // A king is above kQueen but not above kKing. Shifting the low word's flags by one bit lets both words share a mask.
  const uint64_t kings = (types_above(low, kQueen) ^ types_above(low, kKing)) >> 1 |
                         (types_above(high, kQueen) ^ types_above(high, kKing));
  const uint64_t blacks = (low & kEachCode * 8) >> 1 | (high & kEachCode * 8);

  // bits ^ (bits - 1) covers the bits up to the lowest set one. That exceeds bits - 1 only if no higher bit is set.
  const auto is_single_bit = [](uint64_t bits) { return (bits ^ (bits - 1)) > bits - 1; };
  const uint64_t white_kings = kings & ~blacks;
  const uint64_t black_kings = kings & blacks;
  if (is_single_bit(white_kings) && is_single_bit(black_kings)) return absl::OkStatus();
  return wrong_kings(white_kings, black_kings);
}

Board::Board(const Position& position) : ply_(position.ply), black_(position.black_to_move) {
  position.for_each_code([&](int square, int code) {
    put(square, code);
    if ((code & 7) == Position::kCastlingRook) castling_ |= bit_of(square);
  });

  // A side can castle only if its king and its rook are on its back rank.
  uint64_t possible = 0;
  if (king(false) / 8 == 0) possible |= sides_[0] & 0xFF;
  if (king(true) / 8 == 7) possible |= sides_[1] & uint64_t{0xFF} << 56;
  lose_castling_rights(~possible);

  // An en-passant square is empty, and has the pawn that has just passed it one rank further on, at square ^ 8.
  const int passed = position.en_passant;
  if (passed / 8 == (black_ ? 2 : 5) && (occupied() & bit_of(passed)) == 0 &&
      (theirs() & types_[kPawn] & bit_of(passed ^ 8)) != 0) {
    offer_en_passant(passed);
  }
}

Position Board::position() const {
  return {.occupied = occupied(),
          .codes = pack_codes(occupied(), codes_),
          .ply = ply_,
          .en_passant = static_cast<uint8_t>(en_passant_),
          .black_to_move = black_};
}

uint64_t Board::destinations(int from) const {
  const uint64_t all = occupied();
  switch (type_at(from)) {
    case kPawn: {
      const auto push = [&](uint64_t squares) { return (black_ ? squares >> 8 : squares << 8) & ~all; };
      const uint64_t one = push(bit_of(from));
      const uint64_t two = from / 8 == (black_ ? 6 : 1) ? push(one) : 0;
      return one | two | (kPawnAttacks[black_][from] & (theirs() | bit_of(en_passant_)));
    }
    case kKnight:
      return kKnightAttacks[from] & ~own();
    case kBishop:
      return bishop_attacks(from, all) & ~own();
    case kRook:
      return rook_attacks(from, all) & ~own();
    case kQueen:
      return (bishop_attacks(from, all) | rook_attacks(from, all)) & ~own();
    case kKing:
      break;
  }
  return kKingAttacks[from] & ~own();
}

Move Board::move_to(int from, int to, PieceType promotion) const {
  if (promotes(from)) return {from, to, Move::kPromotion, promotion};
  if (to == en_passant_ && type_at(from) == kPawn) return {from, to, Move::kEnPassant};
  return {from, to, (own() & bit_of(to)) != 0 ? Move::kCastle : Move::kPlain};
}

bool Board::is_playable(Move move) const {
  const int from = move.from();
  const int to = move.to();
  if ((own() & bit_of(from)) == 0 || move != move_to(from, to, move.promotion())) return false;
  if (move.kind() != Move::kCastle) return (destinations(from) & ~types_[kKing] & bit_of(to)) != 0;

  // The paths of the king and the rook must hold no piece but those two.
  const auto [king_to, rook_to] = castled(move);
  const uint64_t in_the_way = (span_of(from, king_to) | span_of(to, rook_to)) & occupied();
  return from == king(black_) && (castling_rooks() & bit_of(to)) != 0 && in_the_way == (bit_of(from) | bit_of(to));
}

bool Board::play_if_legal(Move move) {
  if (!is_playable(move)) return false;

  // A king may not castle out of, through or into check.
  const uint64_t passed = move.kind() == Move::kCastle ? span_of(move.from(), castled(move).first) : 0;
  for (uint64_t rest = passed; rest != 0; rest &= rest - 1) {
    if (is_attacked(std::countr_zero(rest), !black_)) return false;
  }

  play(move);
  return !is_attacked(king(!black_), black_);
}

void Board::play(Move move) {
  const int from = move.from();
  const int to = move.to();
  const PieceType type = type_at(from);
  const int side = black_ ? Position::kBlack : 0;

  // A side loses all its rights when its king moves, and a rook loses its own when it moves or is captured.
  lose_castling_rights((type == kKing ? own() : bit_of(from)) | bit_of(to));

  clear(from);
  clear(move.kind() == Move::kEnPassant ? to ^ 8 : to);
  if (move.kind() == Move::kCastle) {
    put(castled(move).first, side + kKing);
    put(castled(move).second, side + kRook);
  } else {
    put(to, side + (move.kind() == Move::kPromotion ? move.promotion() : type));
  }

  black_ = !black_;
  if (ply_ != Position::kUnknownPly) ++ply_;
  en_passant_ = kNoSquare;

  const bool is_double_push = type == kPawn && (from ^ to) == 16;
  if (is_double_push) offer_en_passant(to ^ 8);
}

bool Board::is_attacked(int square, bool by_black) const {
  const uint64_t attackers = (kPawnAttacks[!by_black][square] & types_[kPawn]) |
                             (kKnightAttacks[square] & types_[kKnight]) | (kKingAttacks[square] & types_[kKing]) |
                             (bishop_attacks(square, occupied()) & (types_[kBishop] | types_[kQueen])) |
                             (rook_attacks(square, occupied()) & (types_[kRook] | types_[kQueen]));
  return (attackers & sides_[by_black]) != 0;
}

void Board::offer_en_passant(int square) {
  en_passant_ = square;
  for (uint64_t rest = kPawnAttacks[!black_][square] & types_[kPawn] & own(); rest != 0; rest &= rest - 1) {
    if (is_legal({std::countr_zero(rest), square, Move::kEnPassant})) return;
  }
  en_passant_ = kNoSquare;
}

void Board::lose_castling_rights(uint64_t squares) {
  for (uint64_t rooks = castling_ & squares; rooks != 0; rooks &= rooks - 1)
    codes_[std::countr_zero(rooks)] -= Position::kCastlingRook - kRook;
  castling_ &= ~squares;
}

void Board::put(int square, int code) {
  sides_[code / Position::kBlack] |= bit_of(square);
  types_[Position::type_of(code)] |= bit_of(square);
  codes_[square] = code;
}

void Board::clear(int square) {
  for (uint64_t& squares : sides_) squares &= ~bit_of(square);
  types_[type_at(square)] &= ~bit_of(square);
}

}  // namespace lazuli::chess
