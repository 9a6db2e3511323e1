// Sorts the kernels of each tiled phase into runs. A kernel with large weights or sums wants a long tile, so that it
// reads them for many samples at once. The kernels between two of those are better off with a short tile, which stays
// in cache, so a run of them goes through the tile part by part.
//
//     phase 1, in tiles of samples
//       map [batch*256]                        kernels 1 to 1: a part of the tile at a time
//       matmul [batch, 256, 256]      =>       kernels 2 to 2: the whole tile at once
//       row [batch, 256]                       kernels 3 to 4: a part of the tile at a time
//       reduce [batch, 256]
#pragma once

#include "lazuli/device/kernel/plan.h"

namespace lazuli {

void form_tile_runs(Plan& plan);

}  // namespace lazuli
