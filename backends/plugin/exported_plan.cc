#include "lazuli/backends/plugin/exported_plan.h"

#include <algorithm>
#include <iterator>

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

lz_tensor export_tensor(const TensorInfo& tensor, const Placement& placement) {
  lz_tensor exported = {tensor.type.shape.elements(), static_cast<int32_t>(tensor.type.dtype),
                        tensor.type.shape.batched(), tensor.role == TensorRole::kResult};
  exported.milestone = tensor.milestone;
  if (placement.region == Region::kOnDemand) exported.place = LZ_ON_DEMAND;
  if (placement.region == Region::kTile) {
    exported.place = LZ_IN_CHAIN;
    exported.offset = placement.offset;
  }
  return exported;
}

template <typename T>
const T* pointer_if_present(const std::optional<T>& value) {
  return value ? &*value : nullptr;
}

}  // namespace

ExportedKernel::ExportedKernel(const Kernel& kernel)
    : inputs_(export_views(kernel.inputs)),
      outputs_(export_views(kernel.outputs)),
      instructions_(export_formula(kernel.formula)),
      kernel_{.kind = static_cast<int32_t>(kernel.kind),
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
              .skips_absent_rows = kernel.skips_absent_rows} {
  std::ranges::copy(kernel.extents, kernel_.extents);
}

ExportedPlan::ExportedPlan(const Plan& plan) {
  std::ranges::transform(plan.tensors, plan.placements, std::back_inserter(tensors_), export_tensor);
  int32_t chains = 0;
  for (const Phase& phase : plan.phases) {
    const int32_t chain = phase.tiled ? ++chains : 0;
    for (const Kernel& kernel : phase.kernels) {
      lz_kernel* const exported = kernels_.emplace_back(kernel).get();
      exported->commits = phase.commits;
      exported->sizes_vary = plan.sizes_vary;
      exported->tensors = tensors_.data();
      exported->wave = phase.wave;
      exported->chain = chain;
      exported->slices = phase.slices;
      pointers_.push_back(exported);
    }
  }
}

}  // namespace lazuli::plugin
