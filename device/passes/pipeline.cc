#include "lazuli/device/passes/pipeline.h"

#include <utility>

#include "lazuli/base/status.h"
#include "lazuli/device/kernel/kernel_editing.h"
#include "lazuli/device/kernel/recording.h"
#include "lazuli/device/passes/passes.h"

namespace lazuli {
namespace {

absl::StatusOr<std::vector<Kernel>> record(const OperationList& operations, const Limits& limits, Plan& plan) {
  Recording recording(plan, limits);
  for (int index = 0; index < std::ssize(operations.steps); ++index) {
    const OperationList::Step& step = operations.steps[index];
    const StepOperands operands = operations.operands(step);
    LZ_RETURN_IF_ERROR(step.operation->check(operands.inputs, operands.outputs));
    recording.emit(index, *step.operation, operands);
  }
  return std::move(recording).kernels();
}

}  // namespace

absl::StatusOr<Plan> make_plan(const OperationList& operations, const Limits& limits, bool optimize) {
  Plan plan{.tensors = operations.tensors};
  LZ_ASSIGN_OR_RETURN(std::vector<Kernel> kernels, record(operations, limits, plan));
  for (const Kernel& kernel : kernels) {
    absl::Status valid = check_kernel(kernel);
    if (valid.ok()) valid = check_views(kernel, plan);
    if (!valid.ok()) return within(sources_of(kernel, operations), valid);
  }
  plan.phases.push_back({.kernels = std::move(kernels)});
  if (optimize) {
    forward_copies(plan);
    remove_dead_kernels(plan);
  }
  decompose(plan, limits);
  LZ_RETURN_IF_ERROR(check_support(plan, operations, limits));
  if (optimize) {
    fuse_into_consumers(plan, limits);
    remove_dead_kernels(plan);
    if (limits.tiles) schedule_tiled_phases(plan, limits);
    fuse_with_neighbours(plan, limits);
    remove_dead_kernels(plan);
  } else {
    const Phase whole = std::move(std::exchange(plan.phases, {})[0]);
    for (const Kernel& kernel : whole.kernels) {
      plan.phases.push_back({.tiled = can_tile(kernel, plan, limits), .kernels = {kernel}});
    }
  }
  add_commit_phase(plan, operations.updates, /*in_place=*/optimize);
  if (optimize) {
    fuse_epilogues(plan, limits);
    remove_dead_kernels(plan);
  }
  for (Phase& phase : plan.phases) {
    for (Kernel& kernel : phase.kernels) merge_axes(kernel);
  }
  form_tile_runs(plan);
  plan_memory(plan, /*reuse=*/optimize);
  return plan;
}

}  // namespace lazuli
