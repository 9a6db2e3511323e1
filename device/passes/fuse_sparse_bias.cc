#include "lazuli/device/passes/fuse_sparse_bias.h"

#include <algorithm>

#include "lazuli/device/kernel/kernel_editing.h"
#include "lazuli/device/passes/accesses.h"

namespace lazuli {
namespace {

bool only_adds_two_inputs(const Kernel& kernel) {
  if (kernel.kind != KernelKind::kMap || kernel.inputs.size() != 2 || kernel.formula.size() != 3) return false;
  const Instruction& sum = kernel.formula[kernel.results[0]];
  return sum.opcode == Opcode::kAdd && sum.dtype == DType::kF32 && sum.slots[0] != sum.slots[1];
}

/// Whether `view` is the same row of adjacent elements all over the map, whose first axis is the batch.
bool is_one_row(const View& view, const Kernel& map) {
  return map.rank() > 1 && view.strides.back() == 1 && std::ranges::count(view.strides, 0) == map.rank() - 1;
}

/// `map` adds `bias` to `sums`. If it can be done without, it is left with no outputs.
void try_to_fuse(Kernel& map, const View& sums, const View& bias, const Plan& plan,
                 const std::vector<Accesses>& accesses) {
  const Accesses& of_sums = accesses[sums.tensor];
  const auto is_spmm_of_rows = [&](const Kernel* writer) {
    return writer->kind == KernelKind::kSpmm && !writer->has_bias && writer->extents[2] == map.extents.back();
  };
  if (of_sums.writers.empty() || !std::ranges::all_of(of_sums.writers, is_spmm_of_rows)) return;
  if (of_sums.readers.size() > 1 || plan.tensors[sums.tensor].role != TensorRole::kTemporary) return;

  const View output = map.outputs[0];
  const bool covers_sums = plan.tensors[sums.tensor].type == plan.tensors[output.tensor].type &&
                           plan.tensors[sums.tensor].type.shape.elements() == Shape(map.extents).elements();
  if (!covers_sums || !is_dense(sums, map) || !is_dense(output, map) || !is_one_row(bias, map)) return;
  if (accesses[output.tensor].writers.size() > 1 || output.accumulate) return;

  // The kernels are still in one list, so their addresses give their order.
  Kernel& last = *of_sums.writers.back();
  const std::vector<Kernel*>& bias_writers = accesses[bias.tensor].writers;
  if (!bias_writers.empty() && bias_writers.back() > &last) return;

  for (Kernel* writer : of_sums.writers) writer->outputs[0].tensor = output.tensor;
  last.inputs.push_back({bias.tensor, bias.dtype, bias.offset, {0, 0, 1}});
  last.has_bias = true;
  last.steps.insert(last.steps.end(), map.steps.begin(), map.steps.end());
  map.outputs.clear();
}

}  // namespace

void fuse_sparse_bias(Plan& plan, const Limits& limits) {
  if (!limits.adds_bias_to_spmm) return;
  const std::vector<Accesses> accesses = find_accesses(plan);
  for (Phase& phase : plan.phases) {
    for (Kernel& map : phase.kernels) {
      if (!only_adds_two_inputs(map) || !map.batched) continue;
      const int bias = is_one_row(map.inputs[0], map) ? 0 : 1;
      try_to_fuse(map, map.inputs[1 - bias], map.inputs[bias], plan, accesses);
    }
    std::erase_if(phase.kernels, [](const Kernel& kernel) { return kernel.has_formula() && kernel.outputs.empty(); });
  }
}

}  // namespace lazuli
