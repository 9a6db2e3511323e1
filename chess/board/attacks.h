// Attack tables. A set of squares is a bitboard, with a bit for each square. A piece on kNoSquare attacks nothing.
#pragma once

#include <array>
#include <bit>
#include <cstdint>
#include <initializer_list>
#include <utility>

#include "lazuli/chess/board/position.h"

namespace lazuli::chess {

constexpr uint64_t bit_of(int square) { return square == kNoSquare ? 0 : uint64_t{1} << square; }

/// Byte n of the result is the number of bits that are set in the bytes 0 to n.
constexpr uint64_t running_counts(uint64_t squares) {
  // Count the bits of each pair, then of each group of four, then of each byte. The multiplication adds each byte into
  // all higher ones.
  const uint64_t pairs = squares - (squares >> 1 & 0x5555555555555555);
  const uint64_t fours = (pairs & 0x3333333333333333) + (pairs >> 2 & 0x3333333333333333);
  const uint64_t bytes = (fours + (fours >> 4)) & 0x0F0F0F0F0F0F0F0F;
  return bytes * 0x0101010101010101;
}

/// The number of squares in a bitboard. std::popcount would be a call into the runtime library, unless the build may
/// assume the instruction.
constexpr int count_of(uint64_t squares) { return static_cast<int>(running_counts(squares) >> 56); }

using AttackTable = std::array<uint64_t, kNoSquare + 1>;

/// For each square, the squares that are reached by 1 to `reach` repetitions of one of the `steps`. A step is a number
/// of files and a number of ranks.
constexpr AttackTable attack_table(std::initializer_list<std::pair<int, int>> steps, int reach = 1) {
  AttackTable table = {};
  for (int square = 0; square < 64; ++square) {
    for (const auto& [files, ranks] : steps) {
      for (int count = 1; count <= reach; ++count) {
        const int file = square % 8 + count * files;
        const int rank = square / 8 + count * ranks;
        if (file >= 0 && file < 8 && rank >= 0 && rank < 8) table[square] |= bit_of(8 * rank + file);
      }
    }
  }
  return table;
}

/// White's, then Black's.
inline constexpr std::array kPawnAttacks = {attack_table({{-1, 1}, {1, 1}}), attack_table({{-1, -1}, {1, -1}})};
inline constexpr AttackTable kKnightAttacks =
    attack_table({{1, 2}, {2, 1}, {2, -1}, {1, -2}, {-1, -2}, {-2, -1}, {-2, 1}, {-1, 2}});
inline constexpr AttackTable kKingAttacks =
    attack_table({{0, 1}, {1, 1}, {1, 0}, {1, -1}, {0, -1}, {-1, -1}, {-1, 0}, {-1, 1}});

/// The squares that a slider attacks along one line, in both directions, up to and including the first occupied square.
/// The step (Files, Ranks) must lead to higher squares.
template <int Files, int Ranks>
uint64_t line_attacks(int square, uint64_t occupied) {
  static constexpr AttackTable kUp = attack_table({{Files, Ranks}}, 7);
  static constexpr AttackTable kDown = attack_table({{-Files, -Ranks}}, 7);

  // x ^ (x - 1) keeps the bits up to and including the lowest one of x, or all bits if x is 0.
  const uint64_t blockers_above = kUp[square] & occupied;
  const uint64_t attacks_above = kUp[square] & (blockers_above ^ (blockers_above - 1));

  // For a single bit x, -x keeps that bit and all higher ones. Bit 0 stands in if there is no blocker below.
  const uint64_t nearest_below = std::bit_floor((kDown[square] & occupied) | 1);
  const uint64_t attacks_below = kDown[square] & -nearest_below;

  return attacks_above | attacks_below;
}

inline uint64_t rook_attacks(int square, uint64_t occupied) {
  return line_attacks<1, 0>(square, occupied) | line_attacks<0, 1>(square, occupied);
}

inline uint64_t bishop_attacks(int square, uint64_t occupied) {
  return line_attacks<1, 1>(square, occupied) | line_attacks<-1, 1>(square, occupied);
}

}  // namespace lazuli::chess
