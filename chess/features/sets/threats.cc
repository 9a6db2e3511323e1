// Stockfish's threat features: one for each piece that attacks or defends another. Sliders are blocked, and pins do not
// count. Each side has its king on the files a to d.
//
// The features are numbered in the order of the attacker's colour, its type, the victim's colour, its type, and then
// the squares from and to, among all that the attacker has on an empty board. Colour 0 is the side's own.
#include "lazuli/chess/features/index_set.h"

namespace lazuli::chess {
namespace {

/// For each type of attacker, a bit for each type of victim that counts. Kings take no part. A pawn's attack on a pawn
/// is left to the pawn pairs. A pawn, a bishop or a rook that attacks a piece of a wider reach is attacked by it too.
constexpr std::array<unsigned, 5> kVictimTypes = {0b01010, 0b11111, 0b01111, 0b01111, 0b11111};

constexpr bool has_victim(int attacker, int victim) { return (kVictimTypes[attacker] >> victim & 1) != 0; }

uint64_t attacks_of(int type, int colour, int square, uint64_t occupied) {
  if (type == kPawn) return kPawnAttacks[colour][square];
  if (type == kKnight) return kKnightAttacks[square];
  return (type != kRook ? bishop_attacks(square, occupied) : 0) |
         (type != kBishop ? rook_attacks(square, occupied) : 0);
}

/// An index is the sum of two numbers: one for the two pieces, and one for their squares.
class ThreatNumbers {
 public:
  ThreatNumbers() {
    constexpr std::array kPieces = {0, 1, 2, 3, 4, 8, 9, 10, 11, 12};
    for (const int attacker : kPieces) {
      const int attacks = number_attacks(attacker);
      for (const int victim : kPieces) {
        if (has_victim(attacker % Position::kBlack, victim % Position::kBlack))
          first_row_[attacker][victim] = std::exchange(rows_, rows_ + attacks);
      }
    }
  }

  int rows() const { return rows_; }
  int index(unsigned attacker, unsigned victim, unsigned from, unsigned to) const {
    return first_row_[attacker][victim] + place_[kTableOf[attacker]][from][to];
  }

 private:
  /// Only pawns attack in a direction that depends on their colour, so the other pieces share their tables.
  static constexpr std::array<uint8_t, 16> kTableOf = {0, 1, 2, 3, 4, 0, 0, 0, 5, 1, 2, 3, 4};

  /// Returns how many there are.
  int number_attacks(int piece) {
    int count = 0;
    for (uint64_t origins = piece % Position::kBlack == kPawn ? kPawnRanks : ~uint64_t{0}; origins != 0;
         origins &= origins - 1) {
      const int from = std::countr_zero(origins);
      for (uint64_t rest = attacks_of(piece % Position::kBlack, piece / Position::kBlack, from, 0); rest != 0;
           rest &= rest - 1)
        place_[kTableOf[piece]][from][std::countr_zero(rest)] = count++;
    }
    return count;
  }

  int rows_ = 0;
  std::array<std::array<int, 16>, 16> first_row_ = {};
  std::array<std::array<std::array<uint16_t, 64>, 64>, 6> place_ = {};
};

const ThreatNumbers& threat_numbers() {
  static const ThreatNumbers numbers;
  return numbers;
}

/// Pairs of squares, which are added as an origin with a set of targets, and are then visited in one loop.
class SquarePairs {
 public:
  /// It takes up to kMaxPieces origins.
  void add(int origin, uint64_t targets) {
    origins_[added_] = origin;
    targets_[added_++] = targets;
  }

  /// Calls visit(origin, target, number) for each pair, with the numbers from 0. Returns how many there are.
  template <typename Visit>
  int for_each(Visit visit) const {
    // Few origins have more than four targets. So four are always written, and only those that exist are counted.
    constexpr int kAtOnce = 4;
    std::array<uint16_t, kMaxPieces * kMaxPieces + kAtOnce> pairs;
    int count = 0;
    for (int index = 0; index < added_; ++index) {
      const int origin = origins_[index] * 64;
      uint64_t rest = targets_[index];
      do {
        const int first = count;
        for (int slot = 0; slot < kAtOnce; ++slot, rest &= rest - 1) {
          pairs[first + slot] = origin + std::countr_zero(rest | uint64_t{1} << 63);
          count += rest != 0 ? 1 : 0;
        }
      } while (rest != 0);
    }

    for (int number = 0; number < count; ++number) visit(pairs[number] / 64U, pairs[number] % 64U, number);
    return count;
  }

 private:
  std::array<int, kMaxPieces> origins_;
  std::array<uint64_t, kMaxPieces> targets_;
  int added_ = 0;
};

/// Few pawns attack a knight or a rook, and shifts find them all at once.
uint64_t pawns_that_attack(uint64_t victims, const PieceMap& pieces) {
  const uint64_t beside = (victims & ~kAFile) >> 1 | (victims << 1 & ~kAFile);
  return ((beside >> 8 & pieces.squares_of(kPawn, 0)) | (beside << 8 & pieces.squares_of(kPawn, 1))) & kPawnRanks;
}

/// Two pieces of one type attack each other, and are added only once.
template <PieceType kType>
void add_attacks(const PieceMap& pieces, SquarePairs& threats) {
  uint64_t victims = 0;
  for (const PieceType victim : {kPawn, kKnight, kBishop, kRook, kQueen})
    victims |= has_victim(kType, victim) ? pieces.squares_of(victim) : 0;

  for (uint64_t rest = kType == kPawn ? pawns_that_attack(victims, pieces) : pieces.squares_of(kType); rest != 0;
       rest &= rest - 1) {
    const int from = std::countr_zero(rest);
    threats.add(from,
                attacks_of(kType, pieces.piece_at(from) / Position::kBlack, from, pieces.occupied()) & victims & ~rest);
  }
}

int list_threats(MappedPosition& position, int first_row, int32_t* white, int32_t* black) {
  const PieceMap& pieces = position.pieces();
  SquarePairs threats;
  add_attacks<kPawn>(pieces, threats);
  add_attacks<kKnight>(pieces, threats);
  add_attacks<kBishop>(pieces, threats);
  add_attacks<kRook>(pieces, threats);
  add_attacks<kQueen>(pieces, threats);

  const ThreatNumbers& numbers = threat_numbers();
  const std::array flips = pieces.flips_to_queenside();
  const std::array lists = {white, black};
  return threats.for_each([&](unsigned one, unsigned other, int slot) {
    // Of two pieces of one type, each side takes the one on its higher square for the attacker. Xor-ing both squares
    // with this swaps them.
    const unsigned swap =
        (one ^ other) & -static_cast<unsigned>((pieces.piece_at(one) ^ pieces.piece_at(other)) % Position::kBlack == 0);
    for (int side = 0; side < 2; ++side) {
      const unsigned flip = flips[side];
      const unsigned from = one ^ (swap * ((one ^ flip) < (other ^ flip) ? 1 : 0));
      const unsigned to = from ^ one ^ other;
      lists[side][slot] =
          first_row + numbers.index(pieces.piece_at(from, side), pieces.piece_at(to, side), from ^ flip, to ^ flip);
    }
  });
}

}  // namespace

IndexSet threats_set(const FeatureSet& /*settings*/) {
  constexpr int kMaxVictims = 8;
  return {threat_numbers().rows(), kMaxPieces * kMaxVictims, list_threats};
}

}  // namespace lazuli::chess
