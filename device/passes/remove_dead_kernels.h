// Drops the outputs that are temporaries which nothing reads, with the instructions that only they need. Then it drops
// the kernels that are left with no output, other than checks, and the phases that are left with no kernel.
//
//     map [batch, 6]                    map [batch, 6]
//       v0 = exp("x")                     v0 = exp("x")
//       v1 = neg(v0)           =>         v1 = neg(v0)
//       %1 = v0                           "y" = v1
//       "y" = v1
//     map [batch, 6]
//       %2 = "x"
#pragma once

#include "lazuli/device/kernel/plan.h"

namespace lazuli {

void remove_dead_kernels(Plan& plan);

}  // namespace lazuli
