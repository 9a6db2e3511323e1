#include <algorithm>
#include <unordered_map>
#include <unordered_set>
#include <utility>

#include "lazuli/device/kernel/kernel_editing.h"
#include "lazuli/device/kernel/recorder.h"
#include "lazuli/device/passes/passes.h"

namespace lazuli {
namespace {

class Commits {
 public:
  Commits(const Plan& plan, std::span<const OperationList::Update> updates) : usage_(count_usage(plan)) {
    for (const auto& [state, value] : updates) {
      state_of_[value] = state;
      states_.insert(state);
    }
  }

  bool is_pending(int value) const { return state_of_.contains(value); }

  /// Points `kernel`'s outputs at the state itself, if it computes new state that nothing reads, and nothing else, and
  /// reads no changing state except the very elements that it replaces. Such kernels can commit in any order.
  bool try_in_place(Kernel& kernel, Plan& plan) {
    if (kernel.kind != KernelKind::kMap) return false;
    std::vector<View> outputs = kernel.outputs;
    for (View& output : outputs) {
      const auto [writers, readers] = usage_[output.tensor];
      if (!is_pending(output.tensor) || writers > 1 || readers > 0) return false;
      output.tensor = state_of_[output.tensor];
    }
    for (const View& input : kernel.inputs) {
      if (states_.contains(input.tensor) && std::ranges::find(outputs, input) == outputs.end()) return false;
    }
    for (const View& output : kernel.outputs) {
      state_of_.erase(output.tensor);
      plan.tensors[output.tensor].role = TensorRole::kTemporary;
    }
    kernel.outputs = std::move(outputs);
    return true;
  }

 private:
  std::vector<Usage> usage_;
  std::unordered_map<int, int> state_of_;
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
  Commits commits(plan, updates);
  Phase last{.commits = true};
  for (Phase& phase : plan.phases) {
    std::vector<Kernel> staying;
    for (Kernel& kernel : phase.kernels) {
      (in_place && commits.try_in_place(kernel, plan) ? last.kernels : staying).push_back(std::move(kernel));
    }
    phase.kernels = std::move(staying);
  }
  for (const OperationList::Update& update : updates) {
    if (commits.is_pending(update.value)) last.kernels.push_back(copy_kernel(update, plan.tensors[update.state].type));
  }
  plan.phases.push_back(std::move(last));
}

}  // namespace lazuli
