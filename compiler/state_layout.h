// Prepares a graph that has state (see Graph::set_state) for compiling.
//
// State whose next value is itself with more elements at its end, as a cache of keys is, grows in place. It is stored
// with that axis first, so that the old elements stay where they are:
//
//   past: [batch, heads, n, 64]                 past: [n, batch, heads, 64]
//   present = concat(axis=2) past, new    =>    next = Append past, transpose(new)       in the memory of `past`
//                                               present = transpose(next)                which its readers see through
#pragma once

#include <string>
#include <vector>

#include "lazuli/compiler/rewrite/computation.h"

namespace lazuli {

struct StoredState {
  /// Of its input.
  std::string name;
  TensorType type;
  bool grows_in_place = false;
};

struct StatefulComputation {
  /// After the roots that it was given, it has one for the next value of each state.
  Computation computation;
  std::vector<StoredState> states;
};

absl::StatusOr<StatefulComputation> lay_out_state(const Computation& source, bool optimize);

/// The same computation with zeros for all state, which is how it is trained.
Computation without_state(const Computation& source);

}  // namespace lazuli
