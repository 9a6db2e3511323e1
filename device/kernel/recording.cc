#include "lazuli/device/kernel/recording.h"

#include <cmath>
#include <optional>

#include "lazuli/base/format.h"
#include "lazuli/device/kernel/kernel_editing.h"
#include "lazuli/device/tensor/shape_rules.h"

namespace lazuli {

void Recording::emit(int step, const DeviceOperation& operation, const StepOperands& operands) {
  step_ = step;
  Recorder recorder(*this);
  if (operation.takes_narrow_operands()) return operation.emit_results(recorder, operands.inputs, operands.outputs);

  // Narrow operands pass through wide temporaries.
  StepOperands wide = operands;
  for (Operand& input : wide.inputs) input = recorder.converted(input, widened(input.type.dtype));
  for (Operand& output : wide.outputs) {
    if (is_narrow(output.type.dtype)) output = temporary({widened(output.type.dtype), output.shape()});
  }
  operation.emit_results(recorder, wide.inputs, wide.outputs);
  for (size_t i = 0; i < wide.outputs.size(); ++i) {
    if (wide.outputs[i].tensor != operands.outputs[i].tensor) recorder.convert(wide.outputs[i], operands.outputs[i]);
  }
}

Operand Recording::temporary(const TensorType& type) {
  plan_.tensors.push_back({.type = type});
  return {.tensor = static_cast<int>(plan_.tensors.size()) - 1, .type = type};
}

void Recording::record_as_reductions(const Kernel& kernel, const Shape& domain, int row_axis) {
  // For each row_sum and row_max that has been recorded, the temporary that holds it.
  std::vector<std::optional<View>> reduced(kernel.formula.size());

  // A map that stores one value of the formula, and loads the earlier reductions instead of computing them.
  const auto map_of = [&](int result, const View& output) {
    Kernel part = kernel;
    part.results = {result};
    part.outputs = {output};
    return with_replaced_values(part, [&](Kernel& rewritten, int value) {
      const std::optional<View>& view = reduced[value];
      return view ? load(rewritten, *view) : kNoValue;
    });
  };

  for (int value = 0; value < kernel.formula.size(); ++value) {
    const Instruction& instruction = kernel.formula[value];
    if (!reduces_row(instruction.opcode)) continue;

    const Operand one_per_row = temporary({instruction.dtype, with_size(domain, row_axis, 1)});
    const View view = broadcast_view(one_per_row, domain);
    Kernel reduction = map_of(instruction.slots[0], view);
    reduction.kind = KernelKind::kReduce;
    reduction.combine = instruction.opcode == Opcode::kRowSum ? Opcode::kAdd : Opcode::kMax;
    record(std::move(reduction));
    reduced[value] = view;
  }

  Kernel rest = map_of(kernel.results[0], kernel.outputs[0]);
  const bool is_written_once_a_row = rest.outputs[0].strides[row_axis] == 0;
  if (is_written_once_a_row) rest.extents[row_axis] = 1;
  record(std::move(rest));
}

void Recording::indexed(Kernel kernel, const Operand& indices, int64_t limit, int64_t step) {
  check_indices(indices, limit);
  kernel.index_limit = limit;
  kernel.index_step = step;
  record(std::move(kernel));
}

void Recording::check_indices(const Operand& indices, int64_t limit) {
  if (!checked_indices_.emplace(indices.tensor, limit).second) return;

  const Check check = {.subject = plan_.tensors[indices.tensor].origin,
                       .index_limit = limit,
                       .rows_are_samples = indices.shape().batched()};
  record(check_kernel_for(KernelKind::kCheckIndices, indices, check));
}

void Recording::check_below(const Operand& values, const std::string& subject, double limit) {
  // With a limit the message leaves the value out, since not every back end can tell it.
  Check check = {.subject = subject};
  if (!std::isinf(limit))
    check.message = formatted("%s is not finite, or too large: the limit is %.3g", subject, limit);
  check_magnitudes(values, std::move(check), limit);
}

void Recording::check_magnitudes(const Operand& values, Check check, double limit) {
  if (std::isinf(limit) || limits_.has_check_limit()) {
    Kernel kernel = check_kernel_for(KernelKind::kCheckFinite, values, std::move(check));
    kernel.fill = limit;
    return record(std::move(kernel));
  }

  // The back end can only find infinities and NaN, so a map turns what is too large into an infinity.
  const Operand marked = temporary(values.type);
  recorder().map(values.shape(), {dense_view(values)}, dense_view(marked),
                 [limit](auto x) { return where(abs(x[0]) < limit, x[0], INFINITY); });
  check_magnitudes(marked, std::move(check), INFINITY);
}

Kernel Recording::check_kernel_for(KernelKind kind, const Operand& operand, Check check) {
  const Shape shape = operand.shape().rank() == 0 ? Shape{1} : operand.shape();
  const int64_t columns = without_axis(shape, 0).elements();
  Kernel kernel = make_kernel(kind, {shape[0], columns}, {strided_view(operand, {columns, 1})}, {});
  kernel.index_limit = check.index_limit;
  kernel.check = static_cast<int>(plan_.checks.size());
  plan_.checks.push_back(std::move(check));
  return kernel;
}

void Recording::record(Kernel kernel) {
  drop_unit_axes(kernel);
  kernel.steps = {step_};
  kernels_.push_back(std::move(kernel));
}

}  // namespace lazuli
