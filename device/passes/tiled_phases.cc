#include <algorithm>
#include <utility>

#include "lazuli/device/passes/passes.h"

namespace lazuli {

bool can_tile(const Kernel& kernel, const Plan& plan, const Limits& limits) {
  if (!limits.tiles || !kernel.batched) return false;
  if (!kernel.reduces_batch()) return true;
  return kernel.kind != KernelKind::kScatter &&
         plan.tensors[kernel.outputs[0].tensor].type.bytes() <= limits.private_sum_bytes;
}

void schedule_tiled_phases(Plan& plan, const Limits& limits) {
  // Odd phases are tiled. Each kernel goes into the first phase of its sort that its dependencies allow.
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

      for (const View& output : kernel.outputs) {
        writable_from[output.tensor] = phase;
        readable_from[output.tensor] = tiled && kernel.reduces_batch() ? phase + 1 : phase;
      }
      if (phase >= std::ssize(phases)) phases.resize(phase + 1);
      phases[phase].tiled = tiled;
      phases[phase].kernels.push_back(std::move(kernel));
    }
  }
  plan.phases = std::move(phases);
}

}  // namespace lazuli
