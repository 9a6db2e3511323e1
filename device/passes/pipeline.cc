#include "lazuli/device/passes/pipeline.h"

#include <absl/strings/str_join.h>

#include <algorithm>
#include <array>
#include <span>
#include <utility>

#include "lazuli/base/status.h"
#include "lazuli/base/text.h"
#include "lazuli/device/kernel/recording.h"
#include "lazuli/device/passes/add_commit_phase.h"
#include "lazuli/device/passes/align_domains.h"
#include "lazuli/device/passes/check_kernels.h"
#include "lazuli/device/passes/check_support.h"
#include "lazuli/device/passes/compute_rows_on_demand.h"
#include "lazuli/device/passes/decomposition/decompose_convolutions.h"
#include "lazuli/device/passes/decomposition/decompose_kernels.h"
#include "lazuli/device/passes/form_tile_runs.h"
#include "lazuli/device/passes/forward_copies.h"
#include "lazuli/device/passes/fuse_epilogues.h"
#include "lazuli/device/passes/fuse_into_consumers.h"
#include "lazuli/device/passes/fuse_sparse_bias.h"
#include "lazuli/device/passes/fuse_with_neighbours.h"
#include "lazuli/device/passes/merge_axes.h"
#include "lazuli/device/passes/narrow_matmuls.h"
#include "lazuli/device/passes/overwrite_inputs.h"
#include "lazuli/device/passes/plan_memory.h"
#include "lazuli/device/passes/remove_dead_kernels.h"
#include "lazuli/device/passes/schedule_phases.h"
#include "lazuli/device/passes/skip_absent_rows.h"
#include "lazuli/device/passes/waves/form_waves.h"
#include "lazuli/device/passes/write_through_transposes.h"

namespace lazuli {
namespace {

/// What the passes work on.
struct Planning {
  const OperationList& operations;
  const Limits& limits;
  bool optimize;

  Plan plan = {
      .tensors = operations.tensors, .sizes_vary = operations.sizes_vary, .is_loop_body = operations.is_loop_body};
  /// A pass that fails sets this, and no other runs after it.
  absl::Status status;
};

/// Checks each operation's operands, and puts the kernels that it emits into the plan's one phase.
absl::Status record_kernels(Plan& plan, const OperationList& operations, const Limits& limits) {
  Recording recording(plan, limits);
  for (int index = 0; index < std::ssize(operations.steps); ++index) {
    const OperationList::Step& step = operations.steps[index];
    const StepOperands operands = operations.operands(step);
    LZ_RETURN_IF_ERROR(step.operation->check(operands.inputs, operands.outputs));
    const size_t earlier_checks = plan.checks.size();
    recording.emit(index, *step.operation, operands);
    for (Check& check : std::span(plan.checks).subspan(earlier_checks)) {
      if (check.needs_place) check.place = step.subject.name;
    }
  }
  plan.phases.push_back({.kernels = std::move(recording).kernels()});
  return absl::OkStatus();
}

enum class PassRuns : uint8_t { kAlways, kIfOptimizing };

/// Each pass takes time linear in the number of kernels. Those before overwrite-inputs keep every write to a tensor
/// before every read of it.
struct KernelPass {
  std::string_view name;
  PassRuns runs;
  void (*run)(Planning& p);
};

constexpr auto kKernelPasses = [] {
  using enum PassRuns;
  const auto clean_up = [](Planning& p) { remove_dead_kernels(p.plan); };
  const auto schedule = [](Planning& p) { (p.optimize ? schedule_phases : isolate_kernels)(p.plan, p.limits); };
  return std::to_array<KernelPass>({
      {"record-kernels", kAlways, [](Planning& p) { p.status = record_kernels(p.plan, p.operations, p.limits); }},
      {"check-kernels", kAlways, [](Planning& p) { p.status = check_kernels(p.plan, p.operations); }},

      // Bring the kernels within what the back end has. Copies are forwarded before the matmuls are decomposed, since
      // the strides that a matmul ends up with decide whether a BLAS can read its operands in place.
      {"decompose-convolutions", kAlways, [](Planning& p) { decompose_convolutions(p.plan, p.limits); }},
      {"forward-copies", kIfOptimizing, [](Planning& p) { forward_copies(p.plan, p.limits); }},
      {"remove-dead-kernels-1", kIfOptimizing, clean_up},
      {"write-through-transposes", kIfOptimizing, [](Planning& p) { write_through_transposes(p.plan, p.limits); }},
      {"narrow-matmuls", kIfOptimizing,
       [](Planning& p) { narrow_matmuls(p.plan, p.operations.matmul_precision, p.limits); }},
      {"decompose-kernels", kAlways, [](Planning& p) { decompose_kernels(p.plan, p.limits); }},
      {"check-support", kAlways, [](Planning& p) { p.status = check_support(p.plan, p.operations, p.limits); }},

      // Fuse. Neighbours and epilogues are fused only within a phase, so the phases are formed before them.
      {"fuse-sparse-bias", kIfOptimizing, [](Planning& p) { fuse_sparse_bias(p.plan, p.limits); }},
      {"align-domains", kIfOptimizing, [](Planning& p) { align_domains(p.plan); }},
      {"fuse-into-consumers", kIfOptimizing, [](Planning& p) { fuse_into_consumers(p.plan, p.limits); }},
      {"remove-dead-kernels-2", kIfOptimizing, clean_up},
      {"schedule-phases", kAlways, schedule},
      {"fuse-with-neighbours", kIfOptimizing, [](Planning& p) { fuse_with_neighbours(p.plan, p.limits); }},
      {"remove-dead-kernels-3", kIfOptimizing, clean_up},
      {"add-commit-phase", kAlways, [](Planning& p) { add_commit_phase(p.plan, p.operations.updates, p.optimize); }},
      {"fuse-epilogues", kIfOptimizing, [](Planning& p) { fuse_epilogues(p.plan, p.limits); }},
      {"remove-dead-kernels-4", kIfOptimizing, clean_up},

      // The fusion is done. Choose the kernels' loops, their order within a tile, and their memory.
      {"merge-axes", kAlways, [](Planning& p) { merge_axes(p.plan); }},
      {"compute-rows-on-demand", kIfOptimizing, [](Planning& p) { compute_rows_on_demand(p.plan, p.limits); }},
      {"skip-absent-rows", kIfOptimizing, [](Planning& p) { skip_absent_rows(p.plan); }},
      {"remove-dead-kernels-5", kIfOptimizing, clean_up},
      {"form-tile-runs", kAlways, [](Planning& p) { form_tile_runs(p.plan); }},
      {"overwrite-inputs", kIfOptimizing, [](Planning& p) { overwrite_inputs(p.plan); }},
      {"form-waves", kIfOptimizing, [](Planning& p) { form_waves(p.plan, p.limits); }},
      {"plan-memory", kAlways,
       [](Planning& p) { plan_memory(p.plan, /*reuse=*/p.optimize, p.limits.max_chain_bytes); }},
  });
}();

absl::StatusOr<Plan> run_kernel_passes(std::span<const KernelPass> passes, Planning planning) {
  for (const KernelPass& pass : passes) {
    if (pass.runs == PassRuns::kIfOptimizing && !planning.optimize) continue;
    pass.run(planning);
    LZ_RETURN_IF_ERROR(planning.status);
  }
  return std::move(planning.plan);
}

}  // namespace

absl::StatusOr<Plan> make_plan(const OperationList& operations, const Limits& limits, bool optimize) {
  return run_kernel_passes(kKernelPasses, {operations, limits, optimize});
}

std::vector<std::string_view> kernel_pass_names() {
  std::vector<std::string_view> names;
  names.reserve(kKernelPasses.size());
  for (const KernelPass& pass : kKernelPasses) names.push_back(pass.name);
  return names;
}

absl::StatusOr<std::string> list_kernels_after(std::string_view pass, const OperationList& operations,
                                               const Limits& limits, bool optimize) {
  const auto* const last = std::ranges::find(kKernelPasses, pass, &KernelPass::name);
  if (last == kKernelPasses.end()) {
    const auto append_name = [](std::string* text, const KernelPass& each) { text->append(each.name); };
    return invalid("there is no kernel pass %s; there are %s", quote(pass),
                   absl::StrJoin(kKernelPasses, ", ", append_name));
  }

  const std::span<const KernelPass> passes(kKernelPasses.begin(), last + 1);
  LZ_ASSIGN_OR_RETURN(const Plan plan, run_kernel_passes(passes, {operations, limits, optimize}));
  return describe(plan, operations) + describe_schedule(plan);
}

}  // namespace lazuli
