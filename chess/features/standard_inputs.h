#pragma once

#include "lazuli/chess/features/index_set.h"

namespace lazuli::chess {

/// Makes the inputs of a FeatureSet for one graph, whose own inputs say how many slots a list has, and whether there
/// are threats.
class StandardInputs {
 public:
  static absl::StatusOr<StandardInputs> create(const FeatureSet& set, const Graph& graph);

  std::vector<NamedType> inputs() const;
  /// Overwrites those of inputs() that `arrays` has. It is an error if a position has more features than a list has
  /// slots.
  absl::Status fill(std::span<const Position> positions, const Arrays& arrays) const;

 private:
  /// Two inputs that list the same set: for the side to move, and for the other.
  struct Lists {
    std::array<std::string, 2> names;
    IndexSet set;
    int64_t slots = 0;

    absl::Status fill(std::span<const Position> positions, const Arrays& arrays) const;
  };

  std::vector<Lists> lists_;
  int uncounted_pieces_ = 0;
  int pieces_per_bucket_ = 0;
};

}  // namespace lazuli::chess
