// Applies the filters to the positions of a block.
#pragma once

#include <absl/status/status.h>

#include <array>
#include <optional>
#include <random>
#include <vector>

#include "lazuli/chess/formats/position_file.h"
#include "lazuli/chess/positions.h"

namespace lazuli::chess {

/// A number for each count of pieces on the board.
using ByPieces = std::array<double, kMaxPieces + 1>;

/// Any thread may sift at any time.
class Sieve {
 public:
  static absl::StatusOr<Sieve> create(const PositionOptions& options);

  bool is_random() const;
  /// Whether calibrate() is needed.
  bool evens_out_pieces() const { return rules_.skip_by_pieces; }

  /// Adds how many of a block's positions all rules but skip_by_pieces are expected to keep.
  void count(const PositionFile& file, const std::vector<Position>& positions, ByPieces& expected) const;
  /// Fits skip_by_pieces to such a count of a sample of the data. Returns how many of that sample all rules would keep.
  double calibrate(const ByPieces& expected);

  /// Leaves the positions that pass, of which it keeps only a `share`. They have to be in their file's order.
  void sift(const PositionFile& file, double share, std::mt19937_64& random, std::vector<Position>& positions) const;

 private:
  /// Calls visit(position, the chance that all rules but skip_by_pieces keep it) for each position.
  template <typename Visit>
  void for_each_chance(const PositionFile& file, const std::vector<Position>& positions, Visit visit) const;
  bool breaks_rule(const Position& position) const;
  double chance_by_random_rules(const Position& position) const;

  FilterRules rules_;
  std::optional<Filter> filter_;
  bool keeps_unscored_ = false;
  ByPieces chance_by_pieces_ = {};
};

}  // namespace lazuli::chess
