#pragma once

#include <vector>

#include "lazuli/device/kernel/plan.h"

namespace lazuli::cpu {

/// How many samples a tiled phase takes at a time, and the memory for them.
struct TileSizes {
  struct Size {
    int64_t most_rows = 1;
    int64_t bytes_per_sample = 0;
  };

  TileSizes(const Plan& plan, const Phase& phase);

  /// Region::kTile and then Region::kTilePart, for any batch up to this one.
  int64_t bytes(int64_t batch) const;

  Size tile;
  /// For a batch that goes through every run as one tile.
  Size uncut;
  /// For each run of the phase. One that takes whole tiles has as many rows as they have.
  std::vector<Size> parts;
};

}  // namespace lazuli::cpu
