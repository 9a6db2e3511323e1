#include "lazuli/device/passes/add_commit_phase.h"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>
#include <utility>

#include "lazuli/device/kernel/kernel_editing.h"

namespace lazuli {
namespace {

/// The updates that no kernel has yet been found to write in place.
class PendingUpdates {
 public:
  PendingUpdates(const Plan& plan, std::span<const OperationList::Update> updates) : usage_(count_usage(plan)) {
    for (const auto& [state, value] : updates) {
      state_of_value_[value] = state;
      states_.insert(state);
    }
  }

  bool contains(int value) const { return state_of_value_.contains(value); }

  /// Points `kernel`'s outputs at the state itself, and says so, if the kernel can then commit in any order with the
  /// others. For that it must compute only new state, which no kernel reads, and the only changing state that it reads
  /// must be the very elements that it replaces.
  bool try_in_place(Kernel& kernel, Plan& plan) {
    if (kernel.kind != KernelKind::kMap) return false;

    std::vector<View> outputs = kernel.outputs;
    for (View& output : outputs) {
      const auto [writers, readers] = usage_[output.tensor];
      if (!contains(output.tensor) || writers > 1 || readers > 0) return false;
      output.tensor = state_of_value_[output.tensor];
    }

    for (const View& input : kernel.inputs) {
      const bool is_replaced_here = std::ranges::find(outputs, input) != outputs.end();
      if (states_.contains(input.tensor) && !is_replaced_here) return false;
    }

    // The new values no longer need tensors of their own.
    for (const View& output : kernel.outputs) {
      state_of_value_.erase(output.tensor);
      plan.tensors[output.tensor].role = TensorRole::kTemporary;
    }
    kernel.outputs = std::move(outputs);
    return true;
  }

 private:
  std::vector<Usage> usage_;
  std::unordered_map<int, int> state_of_value_;
  std::unordered_set<int> states_;
};

Kernel copy_kernel(const OperationList::Update& update, const TensorType& type) {
  Kernel kernel = make_kernel(KernelKind::kMap, type.shape, {}, {dense_view({.tensor = update.state, .type = type})});
  kernel.results = {load(kernel, dense_view({.tensor = update.value, .type = type}))};
  drop_unit_axes(kernel);
  return kernel;
}

}  // namespace

void add_commit_phase(Plan& plan, std::span<const OperationList::Update> updates, bool in_place) {
  if (updates.empty()) return;

  PendingUpdates pending(plan, updates);
  Phase commit{.commits = true};
  for (Phase& phase : plan.phases) {
    for (Kernel& kernel : std::exchange(phase.kernels, {})) {
      const bool moves = in_place && pending.try_in_place(kernel, plan);
      (moves ? commit : phase).kernels.push_back(std::move(kernel));
    }
  }

  for (const OperationList::Update& update : updates) {
    if (pending.contains(update.value)) commit.kernels.push_back(copy_kernel(update, plan.tensors[update.state].type));
  }
  plan.phases.push_back(std::move(commit));
}

}  // namespace lazuli
