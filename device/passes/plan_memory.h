// Gives each tensor its Placement, so that tensors which are never alive together share memory. A tensor that only one
// tiled phase uses lives in the tile, and never takes memory for the whole batch.
//
//     %1 = exp("x")                     %1: f32[16] at byte 0 of the arena
//     %2 = exp(%1)             =>       %2: f32[16] at byte 64 of the arena
//     "y" = exp(%2)                     "y": f32[16] at byte 0 of the arena
#pragma once

#include "lazuli/device/kernel/plan.h"

namespace lazuli {

/// Without `reuse`, each tensor has memory of its own in the arena. So has one that would reach beyond
/// `max_tile_bytes` in a tile, if that is not 0.
void plan_memory(Plan& plan, bool reuse, int64_t max_tile_bytes = 0);

}  // namespace lazuli
