// The passes that make_plan runs, in its order. Each takes time linear in the number of kernels, and keeps every write
// to a tensor before every read of it.
#pragma once

#include <span>
#include <vector>

#include "lazuli/device/kernel/plan.h"

namespace lazuli {

/// Checks what a DeviceOperation has recorded: the number of axes and of points, and the types in the formula.
absl::Status check_kernel(const Kernel& kernel);

/// Checks that the views of a kernel with a formula stay within their tensors, at every batch size.
absl::Status check_views(const Kernel& kernel, const Plan& plan);

/// Lets readers of a slice, transpose, reshape or broadcast read its source instead, and readers of a constant hold it.
void forward_copies(Plan& plan);

/// Drops the outputs that nothing reads, and kernels and phases that are left with none.
void remove_dead_kernels(Plan& plan);

/// Replaces each kernel that the back end lacks, or lacks the layout of, with others.
void decompose(Plan& plan, const Limits& limits);

/// Names the first type, kernel or opcode that the plan needs and the back end lacks, or a temporary that is too large.
absl::Status check_support(const Plan& plan, const OperationList& operations, const Limits& limits);

/// Moves each map or row kernel into the first kernel that reads it, if that reads it point by point.
void fuse_into_consumers(Plan& plan, const Limits& limits);

/// Whether `kernel` may stand in a tiled phase.
bool can_tile(const Kernel& kernel, const Plan& plan, const Limits& limits);

/// Sorts the kernels of the one phase into as few tiled phases as their dependencies allow, and phases between them.
void schedule_tiled_phases(Plan& plan, const Limits& limits);

/// Moves each map or row kernel into an earlier one of its phase that writes or reads the same elements.
void fuse_with_neighbours(Plan& plan, const Limits& limits);

/// Adds the phase that writes state. With `in_place`, a map that computes only new state moves there and overwrites
/// the old; other values are copied.
void add_commit_phase(Plan& plan, std::span<const OperationList::Update> updates, bool in_place);

/// Makes a map that is the first to read a product that product's epilogue, if neither has f64 in it.
void fuse_epilogues(Plan& plan, const Limits& limits);

/// Sorts the kernels of each tiled phase into runs: of those with large weights, and of the others.
void form_tile_runs(Plan& plan);

/// Gives each tensor its Placement. With `reuse`, tensors that are never alive together share memory.
void plan_memory(Plan& plan, bool reuse);

/// How many views write and read a tensor.
struct Usage {
  int writers = 0;
  int readers = 0;
};
std::vector<Usage> count_usage(const Plan& plan);

}  // namespace lazuli
