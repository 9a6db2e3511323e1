// A set of sparse features, and how sets are composed.
//
// To add a set, write the one file sets/NAME.cc, with the function
//
//     IndexSet NAME_set(const FeatureSet& settings);
//
// The build finds it there, and graph documents can then name it.
#pragma once

#include <absl/status/statusor.h>

#include <functional>
#include <string_view>

#include "lazuli/chess/features/features.h"
#include "lazuli/chess/features/piece_map.h"

namespace lazuli::chess {

struct IndexSet {
  /// The number of features, and so of rows in their table.
  int rows = 0;
  /// The most slots that `list` writes for a side, for any board of up to 32 pieces.
  int max_slots = 0;
  /// Writes the indices of a position's features as White and as Black sees them, counting from `first_row`. Returns
  /// how many each side has.
  std::function<int(MappedPosition& position, int first_row, int32_t* white, int32_t* black)> list;
};

/// The union of the sets in `names`, which are joined with "+". Each set's indices follow those of the sets before it.
absl::StatusOr<IndexSet> compose_sets(std::string_view names, const FeatureSet& settings);
/// Whether `name` is among such `names`.
bool names_set(std::string_view names, std::string_view name);

}  // namespace lazuli::chess
