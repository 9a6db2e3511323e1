#include "lazuli/device/passes/schedule_phases.h"

#include <algorithm>
#include <utility>

namespace lazuli {
namespace {

/// A look-up of few rows for each sample moves about as much from the table as it writes, so it gains more from a tile.
constexpr int64_t kMinSlotsForWholeBatch = 8;

/// For each tensor, whether an SpMM with a large table writes it.
std::vector<bool> find_sums_of_large_tables(const Plan& plan, const Limits& limits) {
  std::vector<bool> found(plan.tensors.size());
  for (const Phase& phase : plan.phases) {
    for (const Kernel& kernel : phase.kernels) {
      if (kernel.kind != KernelKind::kSpmm || kernel.extents[1] < kMinSlotsForWholeBatch) continue;
      const TensorInfo& table = plan.tensors[kernel.inputs[1].tensor];
      const bool is_large = table.type.bytes() > limits.tiled_table_bytes;
      if (is_large && table.type.dtype == DType::kF32 && !table.is_steady) found[kernel.outputs[0].tensor] = true;
    }
  }
  return found;
}

/// Whether `kernel` may stand in a tiled phase.
bool can_tile(const Kernel& kernel, const Plan& plan, const Limits& limits,
              const std::vector<bool>& sums_of_large_tables) {
  if (!limits.tiles || !kernel.batched) return false;
  // An SpMM with a small table that adds to the same result stays beside the large one, so that the two can be one.
  if (kernel.kind == KernelKind::kSpmm) return !sums_of_large_tables[kernel.outputs[0].tensor];
  if (!kernel.reduces_batch()) return true;

  // Each worker sums over its samples into a copy of the output. A scatter writes only some of its output, so it would
  // leave the rest of such a copy undefined.
  const int64_t sum_bytes = plan.tensors[kernel.outputs[0].tensor].type.bytes();
  return kernel.kind != KernelKind::kScatter && sum_bytes <= limits.private_sum_bytes;
}

}  // namespace

void schedule_phases(Plan& plan, const Limits& limits) {
  if (!limits.tiles) return;
  const std::vector<bool> sums_of_large_tables = find_sums_of_large_tables(plan, limits);

  // The odd phases are tiled. Each kernel goes into the first phase of its sort that its tensors allow.
  std::vector<Phase> phases;
  std::vector<int> writable_from(plan.tensors.size());
  std::vector<int> readable_from(plan.tensors.size());
  for (Phase& unsorted : plan.phases) {
    for (Kernel& kernel : unsorted.kernels) {
      int phase = 0;
      for (const View& input : kernel.inputs) {
        if (input.tensor != kPositions) phase = std::max(phase, readable_from[input.tensor]);
      }
      for (const View& output : kernel.outputs) phase = std::max(phase, writable_from[output.tensor]);

      const bool tiled = can_tile(kernel, plan, limits, sums_of_large_tables);
      if ((phase % 2 == 1) != tiled) ++phase;

      const bool is_complete_after_phase = tiled && kernel.reduces_batch();
      for (const View& output : kernel.outputs) {
        writable_from[output.tensor] = phase;
        readable_from[output.tensor] = is_complete_after_phase ? phase + 1 : phase;
      }

      if (phase >= std::ssize(phases)) phases.resize(phase + 1);
      phases[phase].tiled = tiled;
      phases[phase].kernels.push_back(std::move(kernel));
    }
  }

  std::erase_if(phases, [](const Phase& phase) { return phase.kernels.empty(); });
  plan.phases = std::move(phases);
}

void isolate_kernels(Plan& plan, const Limits& limits) {
  const std::vector<bool> sums_of_large_tables = find_sums_of_large_tables(plan, limits);
  for (const Phase& whole : std::exchange(plan.phases, {})) {
    for (const Kernel& kernel : whole.kernels) {
      plan.phases.push_back({.tiled = can_tile(kernel, plan, limits, sums_of_large_tables), .kernels = {kernel}});
    }
  }
}

}  // namespace lazuli
