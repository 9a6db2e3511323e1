// What the ranks of a data-parallel run have to settle among themselves. Every function here is collective.
#pragma once

#include "lazuli/compiler/parameters.h"
#include "lazuli/device/runtime/group.h"

namespace lazuli {

/// Where a rank's samples stand in the whole batch, which is all shares in the order of the ranks.
struct Share {
  int64_t first = 0;
  int64_t samples = 0;
  int64_t whole_batch = 0;
};

absl::StatusOr<Share> find_share(const Group& group, const absl::StatusOr<int64_t>& own_samples);

/// Gives every rank the values that rank 0 has for the parameters of `graph`.
absl::Status broadcast_parameters(const Group& group, const Graph& graph, const Parameters& parameters);

/// Whether every rank's device has the same description, which names its instruction set and its number of threads.
/// Devices that differ may round the same update differently.
absl::StatusOr<bool> have_like_devices(const Group& group, const Device& device);
/// If the ranks' parameters differ in any bit, gives them all those of rank 0.
absl::Status undo_drift(const Group& group, const Graph& graph, const Parameters& parameters);

}  // namespace lazuli
