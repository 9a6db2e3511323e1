// Which positions a run leaves out.
#pragma once

#include <array>
#include <functional>
#include <limits>
#include <string>
#include <variant>

#include "lazuli/chess/board/position.h"

namespace lazuli::chess {

/// A filter of the user's own. Filter() is the usual one.
struct Filter {
  /// Change it when the choice changes: checkpoints know the filter by it alone.
  std::string name = "quiet";
  /// Several threads call it at once.
  std::function<bool(const Position&)> accepts = is_quiet;
};

/// The built-in filter, which by default keeps everything. A rule spares a position whose file does not say what the
/// rule asks about. docs/chess-data.md has the chances of the random rules.
struct FilterRules {
  /// The same choice as is_quiet.
  static FilterRules quiet() {
    return {.min_ply = 16,
            .max_score = 10000,
            .drop_checks = true,
            .drop_captures = true,
            .drop_en_passant = true,
            .drop_promotions = true};
  }
  /// The skipping of Stockfish's trainer.
  static FilterRules stockfish() {
    return {.drop_checks = true,
            .drop_captures = true,
            .drop_sudden_zeros = true,
            .skip_by_result = true,
            .skip_by_ply = true,
            .skip_by_pieces = true};
  }

  int min_ply = 0;
  int max_score = std::numeric_limits<int>::max();
  int min_pieces = 0;
  bool drop_checks = false;
  /// These three are about the move that was played. En passant does not count as a capture.
  bool drop_captures = false;
  bool drop_en_passant = false;
  bool drop_promotions = false;
  /// A score of 0 in a decided game, after one beyond ±100.
  bool drop_sudden_zeros = false;

  /// The rest keep each position with some chance. They draw anew in each epoch, from the run's seed.
  int keep_one_in = 1;
  /// Favours the positions whose result is the one that their score suggests.
  bool skip_by_result = false;
  /// Thins out the opening.
  bool skip_by_ply = false;
  /// Evens out the numbers of pieces.
  bool skip_by_pieces = false;

  bool operator==(const FilterRules&) const = default;
};

/// Internal: a rule by the name that its flag and its key in a recipe have.
struct FilterSetting {
  const char* name;
  std::variant<int FilterRules::*, bool FilterRules::*> member;
  const char* help;
};

/// Internal.
inline constexpr auto kFilterSettings = std::to_array<FilterSetting>({
    {"min-ply", &FilterRules::min_ply, "Drop the plies before this"},
    {"max-score", &FilterRules::max_score, "Drop the scores beyond this"},
    {"min-pieces", &FilterRules::min_pieces, "Drop boards with fewer pieces"},
    {"drop-checks", &FilterRules::drop_checks, "Drop positions in check"},
    {"drop-captures", &FilterRules::drop_captures, "Drop those whose move captures, other than en passant"},
    {"drop-en-passant", &FilterRules::drop_en_passant, "Drop those whose move captures en passant"},
    {"drop-promotions", &FilterRules::drop_promotions, "Drop those whose move promotes"},
    {"drop-sudden-zeros", &FilterRules::drop_sudden_zeros, "Drop a 0 after a score beyond 100, in a decided game"},
    {"keep-one-in", &FilterRules::keep_one_in, "Keep one position in N, at random"},
    {"skip-by-result", &FilterRules::skip_by_result, "Keep each with the chance that its score gives its result"},
    {"skip-by-ply", &FilterRules::skip_by_ply, "Keep fewer before ply 20"},
    {"skip-by-pieces", &FilterRules::skip_by_pieces, "Keep fewer of the common numbers of pieces"},
});

/// Internal: the rules that flags and recipes start from, by their names.
inline constexpr std::array<const char*, 3> kFilterPresetNames = {"none", "quiet", "stockfish"};
/// Internal.
inline FilterRules filter_preset(size_t index) {
  return std::array{FilterRules(), FilterRules::quiet(), FilterRules::stockfish()}[index];
}

/// Internal: the rules in words, as checkpoints know them.
std::string name_of(const FilterRules& rules);

}  // namespace lazuli::chess
