#include "lazuli/device/kernel/recorder.h"

#include <limits>
#include <utility>

#include "lazuli/device/kernel/kernel_editing.h"
#include "lazuli/device/kernel/recording.h"

namespace lazuli {
namespace {

/// Whether the back end has a row kernel for rows along `axis` of `domain`.
bool fits_row_kernel(const Shape& domain, int axis, const Limits& limits) {
  const int64_t length = domain[axis];
  const bool is_last_axis = axis == domain.rank() - 1;
  const bool length_fits = length != kBatch && length != 1 && length <= limits.row_length;
  return limits.has(KernelKind::kRow) && is_last_axis && length_fits;
}

}  // namespace

Operand Recorder::temporary(const TensorType& type) { return recording_.temporary(type); }

void Recorder::map(const Shape& domain, const std::vector<View>& inputs, const View& output, Body body, int row_axis) {
  Kernel kernel = make_kernel(KernelKind::kMap, domain, {}, {output});
  write_formula(kernel, inputs, body);

  const bool has_rows = row_axis != kNoRow;
  if (has_rows && !fits_row_kernel(domain, row_axis, recording_.limits())) {
    prune(kernel);
    recording_.record_as_reductions(kernel, domain, row_axis);
    return;
  }

  if (has_rows) kernel.kind = KernelKind::kRow;
  prune(kernel);
  recording_.record(std::move(kernel));
}

void Recorder::copy(const Shape& domain, const View& input, const View& output) {
  map(domain, {input}, output, [](std::span<const Scalar> inputs) { return inputs[0]; });
}

void Recorder::convert(const Operand& input, const Operand& output) {
  map(output.shape(), {dense_view(input)}, dense_view(output), [&](auto x) { return cast(x[0], output.type.dtype); });
}

Operand Recorder::converted(const Operand& input, DType dtype) {
  if (input.type.dtype == dtype) return input;
  Operand result = temporary({dtype, input.shape()});
  convert(input, result);
  return result;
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
  recording_.record(make_contraction(KernelKind::kMatmul, domain, a, b, output));
}

void Recorder::check_indices(const Operand& indices, int64_t limit) { recording_.check_indices(indices, limit); }

void Recorder::check_finite(const Operand& values, const std::string& subject) {
  Check check = {.subject = subject};
  if (subject.ends_with('.')) check.message = subject.substr(0, subject.size() - 1);
  recording_.check_magnitudes(values, std::move(check), std::numeric_limits<double>::infinity());
}

}  // namespace lazuli
