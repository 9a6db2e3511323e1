#pragma once

#include <vector>

#include "lazuli/device/kernel/plan.h"

namespace lazuli {

/// The kernels that write and read a tensor, in their order. A kernel is listed once for each of its views.
struct Accesses {
  std::vector<Kernel*> writers;
  std::vector<Kernel*> readers;
  bool is_used_in_tiles = false;
  bool is_written_by_commit = false;
};

/// For each tensor of the plan.
inline std::vector<Accesses> find_accesses(Plan& plan) {
  std::vector<Accesses> accesses(plan.tensors.size());
  for (Phase& phase : plan.phases) {
    for (Kernel& kernel : phase.kernels) {
      kernel.for_each_tensor_view([&](const View& view) { accesses[view.tensor].is_used_in_tiles |= phase.tiled; });
      for (const View& input : kernel.inputs) {
        if (input.tensor != kPositions) accesses[input.tensor].readers.push_back(&kernel);
      }
      for (const View& output : kernel.outputs) {
        accesses[output.tensor].writers.push_back(&kernel);
        accesses[output.tensor].is_written_by_commit |= phase.commits;
      }
    }
  }
  return accesses;
}

}  // namespace lazuli
