#include <ranges>
#include <utility>

#include "lazuli/device/kernel/kernel_editing.h"
#include "lazuli/device/passes/passes.h"

namespace lazuli {
namespace {

void drop_unread_outputs(Kernel& kernel, const std::vector<bool>& live) {
  const size_t before = kernel.outputs.size();
  for (int i = static_cast<int>(before) - 1; i >= 0; --i) {
    if (live[kernel.outputs[i].tensor]) continue;
    kernel.outputs.erase(kernel.outputs.begin() + i);
    if (kernel.has_formula()) kernel.results.erase(kernel.results.begin() + i);
  }
  if (!kernel.outputs.empty() && kernel.outputs.size() < before) prune(kernel);
}

bool is_dead(const Kernel& kernel) { return kernel.outputs.empty() && !kernel.is_check(); }

}  // namespace

void remove_dead_kernels(Plan& plan) {
  std::vector<bool> live;
  live.reserve(plan.tensors.size());
  for (const TensorInfo& tensor : plan.tensors) live.push_back(tensor.role != TensorRole::kTemporary);

  for (Phase& phase : std::views::reverse(plan.phases)) {
    for (Kernel& kernel : std::views::reverse(phase.kernels)) {
      drop_unread_outputs(kernel, live);
      if (is_dead(kernel)) continue;
      for (const View& input : kernel.inputs) {
        if (input.tensor != kPositions) live[input.tensor] = true;
      }
    }
    std::erase_if(phase.kernels, is_dead);
  }
  std::erase_if(plan.phases, [](const Phase& phase) { return phase.kernels.empty(); });
}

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
