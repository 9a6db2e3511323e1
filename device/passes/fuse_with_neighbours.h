// Moves each map or row kernel into an earlier one of its phase that writes or reads the same elements. This is sibling
// fusion. It joins what fuse-into-consumers leaves apart: the branches of a fork, and a loss with its gradient.
//
//     map [batch, 6]                    map [batch, 6]
//       v0 = exp("x")                     v0 = exp("x")
//       "a" = v0               =>         v1 = neg("x")
//     map [batch, 6]                      "a" = v0
//       v0 = neg("x")                     "b" = v1
//       "b" = v0
#pragma once

#include "lazuli/device/kernel/plan.h"

namespace lazuli {

void fuse_with_neighbours(Plan& plan, const Limits& limits);

}  // namespace lazuli
