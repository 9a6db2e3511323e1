// Lets a map in a tiled phase write its result over an input that nothing reads after it. An activation and its
// gradient then go through the same cache lines as the sums that they come from.
//
//     map [batch, 6]                    map [batch, 6]
//       v0 = tanh(%1)          =>         v0 = tanh(%1)
//       %2 = v0                           %1 = v0
//
// Both are of f32 and of one size, and the map goes through all of each in order. The input is a temporary. If the
// output is a result, the input moves into its memory instead, but only if it comes from an earlier phase: one from the
// same phase takes no more than a tile.
//
// After this pass a tensor may be written again after it has been read, so no kernel can be moved any more.
#pragma once

#include "lazuli/device/kernel/plan.h"

namespace lazuli {

void overwrite_inputs(Plan& plan);

}  // namespace lazuli
