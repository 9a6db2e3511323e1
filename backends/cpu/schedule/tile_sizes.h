#pragma once

#include <vector>

#include "lazuli/device/kernel/plan.h"

namespace lazuli::cpu {

/// How many samples a tiled phase takes at a time, and the memory for them.
struct TileSizes {
  struct Size {
    int64_t max_samples = 1;
    int64_t bytes_per_sample = 0;
  };

  TileSizes(const Plan& plan, const Phase& phase);

  /// What a worker needs for Region::kTile and Region::kTilePart together, at any batch size up to this one.
  int64_t bytes(int64_t batch) const;

  Size tile;
  /// For a batch that goes through every run at once, as one tile, while the workers split each kernel.
  Size whole_batch;
  /// For each run of the phase, the parts that it takes a tile in. They are as large as a tile if it takes whole ones.
  std::vector<Size> parts;
};

/// Whether packed weights of this size stay in each worker's cache from one launch to the next. Even a few rows are
/// then worth a share, and a worker takes the same rows through the matmul and the gates of a recurrent layer.
inline bool keeps_weights_cached(const Plan& plan, int64_t bytes) { return plan.is_loop_body && bytes <= (1 << 20); }

}  // namespace lazuli::cpu
