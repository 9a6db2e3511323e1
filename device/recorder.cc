#include "lazuli/device/recorder.h"

#include <optional>

#include "lazuli/device/kernel_editing.h"
#include "lazuli/device/shape_rules.h"

namespace lazuli {

View strided_view(const Operand& operand, Sizes strides, int64_t offset) {
  return {operand.tensor, operand.type.dtype, offset, std::move(strides), operand.accumulate};
}

View dense_view(const Operand& operand, int64_t offset) {
  return strided_view(operand, dense_strides(operand.shape()), offset);
}

View broadcast_view(const Operand& operand, const Shape& domain) {
  View view = dense_view(operand);
  for (int axis = 0; axis < operand.shape().rank(); ++axis) {
    if (operand.shape()[axis] == 1) view.strides[axis] = 0;
  }
  view.strides.insert(view.strides.begin(), domain.rank() - operand.shape().rank(), 0);
  return view;
}

Kernel make_kernel(KernelKind kind, const Shape& domain, std::vector<View> inputs, std::vector<View> outputs) {
  return {.kind = kind,
          .batched = domain.batched(),
          .extents = domain.at_batch(1).sizes(),
          .inputs = std::move(inputs),
          .outputs = std::move(outputs)};
}

Operand Recorder::temporary(const TensorType& type) {
  plan_.tensors.push_back({.type = type});
  return {.tensor = static_cast<int>(plan_.tensors.size()) - 1, .type = type};
}

void Recorder::map(const Shape& domain, const std::vector<View>& inputs, const View& output, Body body, int row_axis) {
  Kernel kernel = make_kernel(KernelKind::kMap, domain, {}, {output});
  write_formula(kernel, inputs, body);
  if (row_axis != kNoRow) {
    const int64_t length = domain[row_axis];
    if (row_axis != domain.rank() - 1 || length == kBatch || length == 1 || length > limits_.row_length ||
        !limits_.has(KernelKind::kRow)) {
      prune(kernel);
      record_unfolded(kernel, domain, row_axis);
      return;
    }
    kernel.kind = KernelKind::kRow;
  }
  prune(kernel);
  record(std::move(kernel));
}

void Recorder::record_unfolded(const Kernel& kernel, const Shape& domain, int row_axis) {
  std::vector<std::optional<View>> folded(kernel.formula.size());
  const auto computing = [&](int result, const View& output) {
    Kernel part = kernel;
    part.results = {result};
    part.outputs = {output};
    return with_replaced_values(part, [&](Kernel& rewritten, int value) {
      const std::optional<View>& view = folded[value];
      return view ? load(rewritten, *view) : kNoValue;
    });
  };
  for (int value = 0; value < kernel.formula.size(); ++value) {
    const Instruction& fold = kernel.formula[value];
    if (!folds_row(fold.opcode)) continue;
    const View view = broadcast_view(temporary({fold.dtype, with_size(domain, row_axis, 1)}), domain);
    Kernel reduction = computing(fold.slots[0], view);
    reduction.kind = KernelKind::kReduce;
    reduction.combine = fold.opcode == Opcode::kRowSum ? Opcode::kAdd : Opcode::kMax;
    record(std::move(reduction));
    folded[value] = view;
  }
  Kernel rest = computing(kernel.results[0], kernel.outputs[0]);
  if (rest.outputs[0].strides[row_axis] == 0) rest.extents[row_axis] = 1;
  record(std::move(rest));
}

void Recorder::copy(const Shape& domain, const View& input, const View& output) {
  map(domain, {input}, output, [](std::span<const Scalar> inputs) { return inputs[0]; });
}

Operand Recorder::cleared(Operand output) {
  if (!output.accumulate) map(output.shape(), {}, dense_view(output), [](auto) { return Scalar(0); });
  output.accumulate = true;
  return output;
}

void Recorder::reduce(Opcode combine, const Shape& domain, const View& input, const View& output) {
  reduce(combine, domain, {input}, output, [](auto inputs) { return inputs[0]; });
}

void Recorder::reduce(Opcode combine, const Shape& domain, const std::vector<View>& inputs, const View& output,
                      Body body) {
  Kernel kernel = make_kernel(KernelKind::kReduce, domain, {}, {output});
  kernel.combine = combine;
  write_formula(kernel, inputs, body);
  record(std::move(kernel));
}

void Recorder::matmul(const Shape& domain, const View& a, const View& b, const View& output) {
  Kernel kernel = make_kernel(KernelKind::kMatmul, domain, {a, b}, {output});
  kernel.results = {kernel.formula.add({.opcode = Opcode::kProduct, .dtype = output.dtype})};
  record(std::move(kernel));
}

void Recorder::indexed(Kernel kernel, const Operand& indices, int64_t limit, int64_t step) {
  check_indices(indices, limit);
  kernel.index_limit = limit;
  kernel.index_step = step;
  record(std::move(kernel));
}

void Recorder::check_indices(const Operand& indices, int64_t limit) {
  if (!checked_indices_.emplace(indices.tensor, limit).second) return;
  record_check(KernelKind::kCheckIndices, indices,
               {plan_.tensors[indices.tensor].origin, limit, indices.shape().batched()});
}

void Recorder::check_finite(const Operand& values, const std::string& subject) {
  record_check(KernelKind::kCheckFinite, values, {subject});
}

void Recorder::record_check(KernelKind kind, const Operand& operand, Check check) {
  const Shape shape = operand.shape().rank() == 0 ? Shape{1} : operand.shape();
  const int64_t columns = without_axis(shape, 0).elements();
  Kernel kernel = make_kernel(kind, {shape[0], columns}, {strided_view(operand, {columns, 1})}, {});
  kernel.index_limit = check.index_limit;
  kernel.check = static_cast<int>(plan_.checks.size());
  plan_.checks.push_back(std::move(check));
  record(std::move(kernel));
}

void Recorder::record(Kernel kernel) {
  drop_unit_axes(kernel);
  kernel.steps = {step_};
  kernels_.push_back(std::move(kernel));
}

}  // namespace lazuli
