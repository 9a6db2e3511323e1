#include "lazuli/device/passes/merging.h"

#include <algorithm>

#include "lazuli/device/kernel/kernel_editing.h"

namespace lazuli {

int instruction_count(const Kernel& kernel) {
  const auto computes = [](const Instruction& instruction) { return instruction.opcode != Opcode::kLoad; };
  return static_cast<int>(std::ranges::count_if(kernel.formula, computes));
}

bool within_limits(const Kernel& kernel, const Limits& limits) {
  return instruction_count(kernel) <= limits.instructions &&
         std::ssize(kernel.inputs) + std::ssize(kernel.outputs) <= limits.views;
}

bool run_at_one_speed(const Kernel& a, const Kernel& b, const Limits& limits) {
  return !limits.is_slow_with_64_bits || a.uses_64_bits() == b.uses_64_bits();
}

Kernel merge(std::span<const Kernel* const> parts) {
  Kernel merged = *parts[0];
  for (const Kernel* part : parts.subspan(1)) {
    // A load of what an earlier part stores becomes the value that it stores.
    const auto stored_value = [&](int value) {
      const Instruction& instruction = part->formula[value];
      if (instruction.opcode != Opcode::kLoad) return kNoValue;
      const auto output = std::ranges::find(merged.outputs, part->inputs[instruction.input]);
      return output == merged.outputs.end() ? kNoValue : merged.results[output - merged.outputs.begin()];
    };
    const std::vector<int> renamed = append_formula(merged, *part, stored_value);

    for (const int result : part->results) merged.results.push_back(renamed[result]);
    merged.outputs.insert(merged.outputs.end(), part->outputs.begin(), part->outputs.end());
    merged.steps.insert(merged.steps.end(), part->steps.begin(), part->steps.end());
    if (part->kind != KernelKind::kMap) merged.kind = part->kind;
    merged.combine = part->combine;
  }
  return merged;
}

}  // namespace lazuli
