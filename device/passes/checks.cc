#include <algorithm>
#include <numeric>

#include "lazuli/base/status.h"
#include "lazuli/device/kernel/type_check.h"
#include "lazuli/device/passes/passes.h"
#include "lazuli/device/tensor/shape_rules.h"

namespace lazuli {
namespace {

/// The first thing that `kernel` needs and `limits` lack, or nothing.
std::string find_lack(const Kernel& kernel, const Limits& limits) {
  if (!limits.has(kernel.kind)) return formatted("the kernel %s", name_of(kernel.kind));
  for (const auto* views : {&kernel.inputs, &kernel.outputs}) {
    for (const View& view : *views) {
      if (!limits.has(view.dtype)) return formatted("the type %s", name_of(view.dtype));
    }
  }
  for (const Instruction& instruction : kernel.formula) {
    if (!limits.has(instruction.dtype)) return formatted("the type %s", name_of(instruction.dtype));
    const bool comes_with_kernel = instruction.opcode == Opcode::kProduct || reduces_row(instruction.opcode);
    if (!comes_with_kernel && !limits.has(instruction.opcode)) {
      return formatted("the opcode %s", name_of(instruction.opcode));
    }
  }
  return "";
}

}  // namespace

absl::Status check_kernel(const Kernel& kernel) {
  if (kernel.rank() > kMaxKernelAxes)
    return invalid("a kernel has %d axes; the most is %d", kernel.rank(), kMaxKernelAxes);
  if (std::accumulate(kernel.extents.begin(), kernel.extents.end(), 1.0, std::multiplies()) > 0x1p60) {
    return error(absl::StatusCode::kResourceExhausted, "it takes more than 2^60 steps");
  }
  for (const Instruction& instruction : kernel.formula) {
    LZ_RETURN_IF_ERROR(check_operand_types(kernel.formula, instruction));
    if (reduces_row(instruction.opcode) && kernel.kind != KernelKind::kRow) {
      return invalid("%s needs a row axis", name_of(instruction.opcode));
    }
  }
  for (size_t i = 0; i < kernel.results.size(); ++i) {
    const DType result = kernel.formula[kernel.results[i]].dtype;
    if (result == kernel.outputs[i].dtype) continue;
    return invalid("the formula gives %s, but the output is %s", name_of(result), name_of(kernel.outputs[i].dtype));
  }
  const bool sums =
      kernel.kind != KernelKind::kMap && kernel.kind != KernelKind::kRow && kernel.kind != KernelKind::kGather;
  const auto sums_integers = [&](const View& view) { return view.dtype == DType::kI32 && (sums || view.accumulate); };
  return std::ranges::any_of(kernel.outputs, sums_integers) ? invalid("only floats can be reduced or accumulated")
                                                            : absl::OkStatus();
}

absl::Status check_support(const Plan& plan, const OperationList& operations, const Limits& limits) {
  for (const Phase& phase : plan.phases) {
    for (const Kernel& kernel : phase.kernels) {
      for (const View& output : kernel.outputs) {
        const absl::Status fits = check_concrete_shape(plan.tensors[output.tensor].type.shape.at_batch(1));
        if (!fits.ok()) return within(sources_of(kernel, operations) + " needs a temporary", fits);
      }
      const std::string lack = find_lack(kernel, limits);
      if (lack.empty()) continue;
      const bool is_required = !limits.has(kernel.kind);  // The others have been decomposed.
      return error(is_required ? absl::StatusCode::kFailedPrecondition : absl::StatusCode::kUnimplemented,
                   "%s needs %s, which %s lacks", sources_of(kernel, operations), lack, limits.device);
    }
  }
  return absl::OkStatus();
}

}  // namespace lazuli
