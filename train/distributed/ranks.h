// What a Trainer has to settle with the other ranks. All of it is collective.
#pragma once

#include "lazuli/train/trainer.h"

namespace lazuli {

/// Where a rank's samples stand in the whole batch, which is all shares in the order of the ranks.
struct Share {
  int64_t first = 0;
  int64_t samples = 0;
  int64_t whole_batch = 0;
};

absl::StatusOr<Share> find_share(const Group& group, const absl::StatusOr<int64_t>& own_samples);

/// Checks that all ranks would make the same step, connects them, and gives them the parameters of rank 0.
absl::Status start_together(const Trainer& trainer, Program& step);

/// Collective. Whether every rank's device has the same description, which names its instructions and its threads.
absl::StatusOr<bool> have_like_devices(const Group& group, const Device& device);
/// Collective. If the ranks' parameters differ in any bit, all take those of rank 0.
absl::Status undo_drift(const Trainer& trainer);

}  // namespace lazuli
