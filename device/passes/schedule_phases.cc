#include "lazuli/device/passes/schedule_phases.h"

#include <algorithm>
#include <utility>

namespace lazuli {
namespace {

/// Whether `kernel` may stand in a tiled phase.
bool can_tile(const Kernel& kernel, const Plan& plan, const Limits& limits) {
  if (!limits.tiles || !kernel.batched) return false;
  if (!kernel.reduces_batch()) return true;

  // Each worker sums over its samples into a copy of the output. A scatter writes only some of its output, so it would
  // leave the rest of such a copy undefined.
  const int64_t sum_bytes = plan.tensors[kernel.outputs[0].tensor].type.bytes();
  return kernel.kind != KernelKind::kScatter && sum_bytes <= limits.private_sum_bytes;
}

}  // namespace

void schedule_phases(Plan& plan, const Limits& limits) {
  if (!limits.tiles) return;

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

      const bool tiled = can_tile(kernel, plan, limits);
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
  for (const Phase& whole : std::exchange(plan.phases, {})) {
    for (const Kernel& kernel : whole.kernels) {
      plan.phases.push_back({.tiled = can_tile(kernel, plan, limits), .kernels = {kernel}});
    }
  }
}

}  // namespace lazuli
