#include "lazuli/backends/plugin/exported_plan.h"

#include <algorithm>

namespace lazuli::plugin {
namespace {

std::vector<lz_view> export_views(const std::vector<View>& views) {
  std::vector<lz_view> exported;
  for (const View& view : views) {
    exported.push_back({view.tensor, static_cast<int32_t>(view.dtype), view.accumulate, view.offset});
    std::ranges::copy(view.strides, exported.back().strides);
  }
  return exported;
}

std::vector<lz_instruction> export_formula(const Formula& formula) {
  std::vector<lz_instruction> exported;
  for (const auto& [opcode, dtype, slots, input, constant] : formula) {
    exported.push_back(
        {static_cast<int32_t>(opcode), static_cast<int32_t>(dtype), {slots[0], slots[1], slots[2]}, input, constant});
  }
  return exported;
}

}  // namespace

ExportedPlan::ExportedPlan(const Plan& plan) {
  for (const Phase& phase : plan.phases) {
    for (const Kernel& kernel : phase.kernels) add(kernel, phase.commits);
  }
}

void ExportedPlan::add(const Kernel& kernel, bool commits) {
  exported_.push_back({export_views(kernel.inputs), export_views(kernel.outputs), export_formula(kernel.formula)});
  Exported& exported = exported_.back();
  exported.kernel = {.kind = static_cast<int32_t>(kernel.kind),
                     .commits = commits,
                     .batched = kernel.batched,
                     .rank = kernel.rank(),
                     .input_count = static_cast<int32_t>(kernel.inputs.size()),
                     .output_count = static_cast<int32_t>(kernel.outputs.size()),
                     .instruction_count = kernel.formula.size(),
                     .inputs = exported.inputs.data(),
                     .outputs = exported.outputs.data(),
                     .instructions = exported.instructions.data(),
                     .results = kernel.results.data(),
                     .combine = static_cast<int32_t>(kernel.combine),
                     .check = kernel.check,
                     .index_limit = kernel.index_limit,
                     .index_step = kernel.index_step,
                     .fill = kernel.fill,
                     .gemm = kernel.gemm ? &*kernel.gemm : nullptr};
  std::ranges::copy(kernel.extents, exported.kernel.extents);
  pointers_.push_back(&exported.kernel);
}

}  // namespace lazuli::plugin
