// Random graphs on the optimised CPU, or on the chosen device, against the reference at -O0. That shares neither their
// arithmetic nor the compiler's passes.
#pragma once

#include <string>
#include <vector>

#include "lazuli/tests/random_graphs/random_graph.h"

namespace lazuli::testing {

struct GraphFamily {
  RandomGraph (*generate)(uint64_t seed);
  /// The seeds are those below this. $LAZULI_RANDOM_GRAPHS scales it, where 200 leaves it as it is.
  int default_count;
  /// Whether to compare inference too, in which the compiler takes other ways than in training.
  bool has_modes;
};

/// Compares the outputs and the gradients of each graph. If it has running statistics, it compares a step's too.
void check_family(const GraphFamily& family);

/// Checks that a default run draws each of `features` in at least three graphs.
void check_drawn(const GraphFamily& family, const std::vector<std::string>& features);

}  // namespace lazuli::testing
