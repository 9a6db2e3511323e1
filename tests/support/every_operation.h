#pragma once

#include "lazuli/tests/support/testing.h"

namespace lazuli::testing {

/// Uses every operation, and names that need escaping. Its inputs are f32 [batch, 4] and "slots", i32 [batch, 2].
Graph graph_of_everything();

}  // namespace lazuli::testing
