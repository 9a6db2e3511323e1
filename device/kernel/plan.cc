#include "lazuli/device/kernel/plan.h"

namespace lazuli {

std::vector<Usage> count_usage(const Plan& plan) {
  std::vector<Usage> usage(plan.tensors.size());
  for (const Phase& phase : plan.phases) {
    for (const Kernel& kernel : phase.kernels) {
      for (const View& output : kernel.outputs) ++usage[output.tensor].writers;
      for (const View& input : kernel.inputs) {
        if (input.tensor != kPositions) ++usage[input.tensor].readers;
      }
    }
  }
  return usage;
}

}  // namespace lazuli
