#include "lazuli/device/passes/check_support.h"

#include <optional>
#include <string>

#include "lazuli/base/status.h"
#include "lazuli/device/tensor/shape_rules.h"

namespace lazuli {
namespace {

/// The first thing that `kernel` needs and the back end lacks, in the words of the message.
std::optional<std::string> find_missing_feature(const Kernel& kernel, const Limits& limits) {
  if (kernel.kind != KernelKind::kHost && !limits.takes(kernel))
    return formatted("the kernel %s", name_of(kernel.kind));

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
  return std::nullopt;
}

absl::Status check_is_supported(const Kernel& kernel, const Plan& plan, const OperationList& operations,
                                const Limits& limits) {
  for (const View& output : kernel.outputs) {
    const absl::Status fits = check_concrete_shape(plan.tensors[output.tensor].type.shape.at_batch(1));
    if (!fits.ok()) return within(sources_of(kernel, operations) + " needs a temporary", fits);
  }

  const std::optional<std::string> missing = find_missing_feature(kernel, limits);
  if (!missing) return absl::OkStatus();

  const bool is_required_kind = (LZ_REQUIRED_KERNELS & LZ_BIT(static_cast<int>(kernel.kind))) != 0;
  const bool is_incomplete = is_required_kind && !limits.has(kernel.kind);
  return error(is_incomplete ? absl::StatusCode::kFailedPrecondition : absl::StatusCode::kUnimplemented,
               "%s needs %s, which %s lacks", sources_of(kernel, operations), *missing, limits.device);
}

}  // namespace

absl::Status check_support(const Plan& plan, const OperationList& operations, const Limits& limits) {
  for (const Phase& phase : plan.phases) {
    for (const Kernel& kernel : phase.kernels) LZ_RETURN_IF_ERROR(check_is_supported(kernel, plan, operations, limits));
  }
  return absl::OkStatus();
}

}  // namespace lazuli
