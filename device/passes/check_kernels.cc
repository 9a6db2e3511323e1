#include "lazuli/device/passes/check_kernels.h"

#include <algorithm>
#include <functional>
#include <numeric>

#include "lazuli/base/status.h"
#include "lazuli/device/kernel/type_check.h"

namespace lazuli {
namespace {

absl::Status check_domain(const Kernel& kernel) {
  if (kernel.rank() > kMaxKernelAxes) {
    return invalid("a kernel has %d axes; the most is %d", kernel.rank(), kMaxKernelAxes);
  }

  const double points = std::accumulate(kernel.extents.begin(), kernel.extents.end(), 1.0, std::multiplies());
  if (points > 0x1p60) return error(absl::StatusCode::kResourceExhausted, "it takes more than 2^60 steps");
  return absl::OkStatus();
}

absl::Status check_formula(const Kernel& kernel) {
  for (const Instruction& instruction : kernel.formula) {
    LZ_RETURN_IF_ERROR(check_operand_types(kernel.formula, instruction));
    if (reduces_row(instruction.opcode) && kernel.kind != KernelKind::kRow) {
      return invalid("%s needs a row axis", name_of(instruction.opcode));
    }
  }

  for (size_t i = 0; i < kernel.results.size(); ++i) {
    const DType result = kernel.formula[kernel.results[i]].dtype;
    const DType output = kernel.outputs[i].dtype;
    if (result != output)
      return invalid("the formula gives %s, but the output is %s", name_of(result), name_of(output));
  }
  return absl::OkStatus();
}

absl::Status check_summed_types(const Kernel& kernel) {
  const bool kernel_sums =
      !kernel.is_pointwise() && kernel.kind != KernelKind::kGather && kernel.kind != KernelKind::kHost;
  for (const View& output : kernel.outputs) {
    const bool is_integer_reduction = kernel.kind == KernelKind::kReduce && output.dtype == DType::kI64;
    const bool multiplies_bytes = kernel.kind == KernelKind::kMatmul && kernel.inputs[0].dtype == DType::kU8;
    const bool is_summed = (kernel_sums && !is_integer_reduction && !multiplies_bytes) || output.accumulate;
    if (is_summed && (!is_float(output.dtype) || is_narrow(output.dtype)))
      return invalid("only f32 and f64 can be accumulated, and only those and i64 can be reduced");
  }
  return absl::OkStatus();
}

/// Whether `view` stays within a tensor of `shape` at one batch size. It counts in doubles, so that nothing overflows.
bool stays_within(const View& view, const Kernel& kernel, const Shape& shape, int64_t batch) {
  auto lowest = static_cast<double>(view.offset);
  double highest = lowest;
  for (int axis = 0; axis < kernel.rank(); ++axis) {
    const double reach = static_cast<double>(view.strides[axis]) * static_cast<double>(kernel.extent(axis, batch) - 1);
    (reach < 0 ? lowest : highest) += reach;
  }
  return lowest >= 0 && highest < static_cast<double>(shape.elements(batch));
}

absl::Status check_view(const View& view, const Kernel& kernel, const Plan& plan) {
  if (std::ssize(view.strides) != kernel.rank()) return invalid("a view needs a stride for each axis of its domain");
  if (view.tensor == kPositions) return absl::OkStatus();

  // Both ends of a view move in proportion to the batch. So it is enough that it fits the smallest one, and that each
  // further sample moves it by no more than the tensor grows.
  const TensorType& type = plan.tensors[view.tensor].type;
  const bool fits_smallest_batch = stays_within(view, kernel, type.shape, kernel.batched ? 1 : 0);
  const double growth = type.shape.batched() ? static_cast<double>(type.shape.elements()) : 0;
  const double move =
      kernel.batched ? static_cast<double>(view.strides[0]) * static_cast<double>(kernel.extents[0]) : 0;
  if (fits_smallest_batch && move >= 0 && move <= growth) return absl::OkStatus();
  return invalid("a view reaches outside its tensor, which is %s", type.to_string());
}

absl::Status check_views(const Kernel& kernel, const Plan& plan) {
  // Only built-in operations record the other kernels, whose views follow indices or reach into padding.
  if (!kernel.has_formula() || kernel.convolution) return absl::OkStatus();

  for (const View& input : kernel.inputs) LZ_RETURN_IF_ERROR(check_view(input, kernel, plan));
  for (const View& output : kernel.outputs) LZ_RETURN_IF_ERROR(check_view(output, kernel, plan));
  return absl::OkStatus();
}

absl::Status check_kernel(const Kernel& kernel, const Plan& plan) {
  LZ_RETURN_IF_ERROR(check_domain(kernel));
  LZ_RETURN_IF_ERROR(check_formula(kernel));
  LZ_RETURN_IF_ERROR(check_summed_types(kernel));
  return check_views(kernel, plan);
}

}  // namespace

absl::Status check_kernels(const Plan& plan, const OperationList& operations) {
  for (const Phase& phase : plan.phases) {
    for (const Kernel& kernel : phase.kernels) {
      const absl::Status status = check_kernel(kernel, plan);
      if (!status.ok()) return within(sources_of(kernel, operations), status);
    }
  }
  return absl::OkStatus();
}

}  // namespace lazuli
