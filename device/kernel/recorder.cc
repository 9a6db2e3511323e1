#include "lazuli/device/kernel/recorder.h"

#include <limits>
#include <utility>

#include "lazuli/device/kernel/kernel_editing.h"
#include "lazuli/device/kernel/recording.h"

namespace lazuli {

Operand Recorder::temporary(const TensorType& type) { return recording_.temporary(type); }

void Recorder::map(const Shape& domain, const std::vector<View>& inputs, const View& output, Body body, int row_axis) {
  Kernel kernel = make_kernel(KernelKind::kMap, domain, {}, {output});
  write_formula(kernel, inputs, body);
  if (row_axis != kNoRow) {
    const int64_t length = domain[row_axis];
    if (row_axis != domain.rank() - 1 || length == kBatch || length == 1 || length > recording_.limits().row_length ||
        !recording_.limits().has(KernelKind::kRow)) {
      prune(kernel);
      recording_.record_as_reductions(kernel, domain, row_axis);
      return;
    }
    kernel.kind = KernelKind::kRow;
  }
  prune(kernel);
  recording_.record(std::move(kernel));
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
  recording_.record(std::move(kernel));
}

void Recorder::matmul(const Shape& domain, const View& a, const View& b, const View& output) {
  Kernel kernel = make_kernel(KernelKind::kMatmul, domain, {a, b}, {output});
  kernel.results = {kernel.formula.add({.opcode = Opcode::kProduct, .dtype = output.dtype})};
  recording_.record(std::move(kernel));
}

void Recorder::check_indices(const Operand& indices, int64_t limit) { recording_.check_indices(indices, limit); }

void Recorder::check_finite(const Operand& values, const std::string& subject) {
  recording_.check_below(values, subject, std::numeric_limits<double>::infinity());
}

}  // namespace lazuli
