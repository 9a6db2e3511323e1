#include "lazuli/device/passes/remove_dead_kernels.h"

#include <algorithm>
#include <ranges>

#include "lazuli/device/kernel/kernel_editing.h"

namespace lazuli {
namespace {

void drop_unread_outputs(Kernel& kernel, const std::vector<bool>& live) {
  const auto is_live = [&](const View& output) { return live[output.tensor]; };
  if (std::ranges::none_of(kernel.outputs, is_live)) return kernel.outputs.clear();

  // Without a formula, it is the kernel's kind that says what outputs it has.
  if (!kernel.has_formula() || std::ranges::all_of(kernel.outputs, is_live)) return;

  for (int i = static_cast<int>(kernel.outputs.size()) - 1; i >= 0; --i) {
    if (is_live(kernel.outputs[i])) continue;
    kernel.outputs.erase(kernel.outputs.begin() + i);
    kernel.results.erase(kernel.results.begin() + i);
  }
  prune(kernel);
}

bool is_dead(const Kernel& kernel) { return kernel.outputs.empty() && !kernel.is_check(); }

}  // namespace

void remove_dead_kernels(Plan& plan) {
  // A tensor is live if it outlasts the run, or if a later kernel that is not dead reads it.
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

}  // namespace lazuli
