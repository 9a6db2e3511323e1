// Sorts the kernels into as few tiled phases as their dependencies allow, with plain phases between them. A tiled phase
// ends where a kernel reads a sum over the batch, since that sum is complete only when all tiles are done.
// Large sums over the batch, and SpMMs with large tables, stand in plain phases.
//
//     phase 1                           phase 1, in tiles of samples
//       reduce [batch, 6]                 reduce [batch, 6]
//         %1 = sum("x")        =>           %1 = sum("x")
//       map [batch, 6]                  phase 2, in tiles of samples
//         v0 = sub("x", %1)               map [batch, 6]
//         "y" = v0                          v0 = sub("x", %1)
//                                           "y" = v0
#pragma once

#include "lazuli/device/kernel/plan.h"

namespace lazuli {

/// It does nothing for a back end that runs no tiles.
void schedule_phases(Plan& plan, const Limits& limits);

/// What stands in for it without optimisation: each kernel gets a phase of its own, which is tiled if it may be.
void isolate_kernels(Plan& plan, const Limits& limits);

}  // namespace lazuli
