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

template <typename T>
const T* pointer_if_present(const std::optional<T>& value) {
  return value ? &*value : nullptr;
}

}  // namespace

ExportedKernel::ExportedKernel(const Kernel& kernel, bool commits, bool sizes_vary)
    : inputs_(export_views(kernel.inputs)),
      outputs_(export_views(kernel.outputs)),
      instructions_(export_formula(kernel.formula)),
      kernel_{.kind = static_cast<int32_t>(kernel.kind),
              .commits = commits,
              .batched = kernel.batched,
              .rank = kernel.rank(),
              .input_count = static_cast<int32_t>(inputs_.size()),
              .output_count = static_cast<int32_t>(outputs_.size()),
              .instruction_count = kernel.formula.size(),
              .inputs = inputs_.data(),
              .outputs = outputs_.data(),
              .instructions = instructions_.data(),
              .results = kernel.results.data(),
              .combine = static_cast<int32_t>(kernel.combine),
              .check = kernel.check,
              .index_limit = kernel.index_limit,
              .index_step = kernel.index_step,
              .fill = kernel.fill,
              .gemm = pointer_if_present(kernel.gemm),
              .convolution = pointer_if_present(kernel.convolution),
              .attention = pointer_if_present(kernel.attention),
              .sizes_vary = sizes_vary} {
  std::ranges::copy(kernel.extents, kernel_.extents);
}

ExportedPlan::ExportedPlan(const Plan& plan) {
  for (const Phase& phase : plan.phases) {
    for (const Kernel& kernel : phase.kernels)
      pointers_.push_back(kernels_.emplace_back(kernel, phase.commits, plan.sizes_vary).get());
  }
}

}  // namespace lazuli::plugin
