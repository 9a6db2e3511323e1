#pragma once

#include <cmath>

#include "lazuli/graph/graph.h"

namespace lazuli {

/// Picks boxes [..., n, 4] from the best of `scores` [..., n] on, and passes over each whose intersection over union
/// with a picked one is above `max_overlap`, or whose score is not above `min_score`. A box is two opposite corners.
/// The two thresholds are scalars.
///
/// It gives the i32 positions of the first `count` picked ones, as [..., count], followed by -1.
TensorRef non_max_suppression(const Arg& boxes, const Arg& scores, Dim count, const Arg& max_overlap,
                              const Arg& min_score = -INFINITY);

}  // namespace lazuli
