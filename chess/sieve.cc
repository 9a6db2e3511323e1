#include "lazuli/chess/sieve.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "lazuli/chess/board/attacks.h"

namespace lazuli::chess {
namespace {

/// How likely a game is to have the position's result, by Stockfish's model of scores at each ply.
double chance_of_result(const Position& position) {
  const double x = std::clamp(position.score / 2.08, -2000.0, 2000.0);
  const double m = std::min<int>(position.ply, 240) / 64.0;
  const double a = ((-3.684 * m + 30.071) * m - 60.529) * m + 149.534;
  const double b = 1.5 * (((-2.018 * m + 15.857) * m - 29.835) * m + 47.591);

  const auto chance_to_win = [&](double score) { return 1 / (1 + std::exp((a - score) / b)); };
  if (position.result == 1) return 1 - chance_to_win(x) - chance_to_win(-x);
  return chance_to_win(position.result == 2 ? x : -x);
}

/// Linear between these points.
double chance_of_ply(int ply) {
  constexpr std::array kPlies = {0, 6, 10, 18, 20};
  constexpr std::array kChances = {0.1, 0.15, 0.25, 0.75, 1.0};
  if (ply >= kPlies.back()) return 1;
  const size_t next = std::ranges::upper_bound(kPlies, ply) - kPlies.begin();
  return std::lerp(kChances[next - 1], kChances[next],
                   static_cast<double>(ply - kPlies[next - 1]) / (kPlies[next] - kPlies[next - 1]));
}

/// How common a number of pieces should be, up to a factor. It is a Catmull-Rom spline with a knot at every eighth.
double wanted_share(int pieces) {
  // The first and the last point only continue the straight lines, which gives the ends their slopes.
  constexpr std::array kPoints = {-0.4, 0.0, 0.4, 1.0, 1.0, 0.75, 0.5};
  const int segment = std::min(pieces / 8, 3);
  const double t = pieces / 8.0 - segment;
  const double before = kPoints[segment];
  const double from = kPoints[segment + 1];
  const double to = kPoints[segment + 2];
  const double after = kPoints[segment + 3];
  return from +
         t / 2 * (to - before + t * (2 * before - 5 * from + 4 * to - after + t * (3 * (from - to) + after - before)));
}

}  // namespace

absl::StatusOr<Sieve> Sieve::create(const PositionOptions& options) {
  const FilterRules& rules = options.rules;
  if (options.filter && !options.filter->accepts) return invalid("a filter needs a function");
  if (rules.keep_one_in < 1) return invalid("keep-one-in must be at least 1, not %d", rules.keep_one_in);
  if (std::min({rules.min_ply, rules.max_score, rules.min_pieces}) < 0)
    return invalid("min-ply, max-score and min-pieces cannot be negative");

  Sieve sieve;
  sieve.rules_ = rules;
  sieve.filter_ = options.filter;
  sieve.keeps_unscored_ = options.unscored;
  sieve.chance_by_pieces_.fill(1);
  return sieve;
}

bool Sieve::is_random() const {
  return rules_.keep_one_in > 1 || rules_.skip_by_result || rules_.skip_by_ply || rules_.skip_by_pieces;
}

template <typename Visit>
void Sieve::for_each_chance(const PositionFile& file, const std::vector<Position>& positions, Visit visit) const {
  const bool has_rules = rules_ != FilterRules();
  const bool drops_unscored = file.marks_unscored() && (!keeps_unscored_ || has_rules);
  const bool drops_sudden_zeros = rules_.drop_sudden_zeros && file.has_games();

  int last_ply = -1;
  int last_score = 0;
  for (const Position& position : positions) {
    const bool is_unscored = position.score == kNoScore;
    bool is_dropped = drops_unscored && is_unscored;
    if (drops_sudden_zeros) {
      // The score before is the last one that this game has, other than such a zero.
      if (position.ply <= std::exchange(last_ply, position.ply)) last_score = 0;
      const bool is_sudden =
          position.has_score && position.score == 0 && position.result != 1 && std::abs(last_score) > 100;
      if (!is_sudden && !is_unscored) last_score = position.score;
      is_dropped |= is_sudden;
    }
    is_dropped = is_dropped || (has_rules && breaks_rule(position)) || (filter_ && !filter_->accepts(position));
    visit(position, is_dropped ? 0 : (has_rules ? chance_by_random_rules(position) : 1));
  }
}

bool Sieve::breaks_rule(const Position& position) const {
  const Move::Kind move = position.move.kind();
  return position.ply < rules_.min_ply || std::abs(position.score) > rules_.max_score ||
         count_of(position.occupied) < rules_.min_pieces || (rules_.drop_captures && is_capture(position)) ||
         (rules_.drop_en_passant && move == Move::kEnPassant) || (rules_.drop_promotions && move == Move::kPromotion) ||
         (rules_.drop_checks && in_check(position));
}

double Sieve::chance_by_random_rules(const Position& position) const {
  double chance = 1.0 / rules_.keep_one_in;
  if (rules_.skip_by_result && position.has_score && position.has_result) chance *= chance_of_result(position);
  return rules_.skip_by_ply ? chance * chance_of_ply(position.ply) : chance;
}

void Sieve::count(const PositionFile& file, const std::vector<Position>& positions, ByPieces& expected) const {
  for_each_chance(file, positions,
                  [&](const Position& position, double chance) { expected[count_of(position.occupied)] += chance; });
}

double Sieve::calibrate(const ByPieces& expected) {
  if (evens_out_pieces()) {
    // The chance is the wanted share over the observed one, scaled so that the least is this. A number of pieces that
    // the sample lacks is rare, and is always kept.
    constexpr double kLeastChance = 0.025;
    for (int pieces = 0; pieces <= kMaxPieces; ++pieces)
      chance_by_pieces_[pieces] = expected[pieces] > 0 ? wanted_share(pieces) / expected[pieces] : INFINITY;
    const double least = std::ranges::min(chance_by_pieces_);
    for (double& chance : chance_by_pieces_)
      chance = std::isinf(chance) ? 1 : std::min(1.0, chance / least * kLeastChance);
  }
  return std::inner_product(expected.begin(), expected.end(), chance_by_pieces_.begin(), 0.0);
}

void Sieve::sift(const PositionFile& file, double share, std::mt19937_64& random,
                 std::vector<Position>& positions) const {
  size_t kept = 0;
  for_each_chance(file, positions, [&](const Position& position, double chance) {
    chance *= evens_out_pieces() ? share * chance_by_pieces_[count_of(position.occupied)] : share;
    // Unlike the distributions of <random>, this gives the same numbers with every standard library.
    const bool is_kept = chance >= 1 || (chance > 0 && static_cast<double>(random() >> 11) * 0x1p-53 < chance);
    if (is_kept) positions[kept++] = position;
  });
  positions.resize(kept);

  // Otherwise a strict filter would fill the shuffle buffer with unused capacity.
  if (positions.size() < positions.capacity() / 4 * 3) positions.shrink_to_fit();
}

}  // namespace lazuli::chess
