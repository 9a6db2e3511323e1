#pragma once

#include <utility>
#include <vector>

#include "lazuli/device/kernel/plan.h"

namespace lazuli {

/// The kernels that write and read a tensor, in their order. A kernel is listed once for each of its views.
struct Accesses {
  std::vector<Kernel*> writers;
  std::vector<Kernel*> readers;
  bool is_used_in_tiles = false;
  bool is_written_by_commit = false;
  /// Whether a host kernel stands between two of them, so that they are in different launches.
  bool spans_launches = false;
};

/// For each tensor of the plan.
inline std::vector<Accesses> find_accesses(Plan& plan) {
  std::vector<Accesses> accesses(plan.tensors.size());
  std::vector<int> launches(plan.tensors.size());
  int launch = 1;
  for (Phase& phase : plan.phases) {
    for (Kernel& kernel : phase.kernels) {
      if (kernel.kind == KernelKind::kHost) ++launch;
      kernel.for_each_tensor_view([&](const View& view) {
        const int earlier_launch = std::exchange(launches[view.tensor], launch);
        accesses[view.tensor].is_used_in_tiles |= phase.tiled;
        accesses[view.tensor].spans_launches |= earlier_launch != 0 && earlier_launch != launch;
      });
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
