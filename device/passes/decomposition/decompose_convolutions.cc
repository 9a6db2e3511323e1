#include "lazuli/device/passes/decomposition/decompose_convolutions.h"

#include <utility>
#include <vector>

#include "lazuli/device/kernel/convolution.h"
#include "lazuli/device/kernel/recording.h"
#include "lazuli/device/passes/decomposition/convolution_backward_data.h"

namespace lazuli {
namespace {

ConvolutionTensors<Operand> tensors_of(const Kernel& kernel, const Plan& plan) {
  const auto whole_tensor = [&](const View& view) {
    return Operand{.tensor = view.tensor, .type = plan.tensors[view.tensor].type, .accumulate = view.accumulate};
  };

  const ConvolutionRole result = result_role(kernel);
  const auto [first, second] = operand_roles(result);
  ConvolutionTensors<Operand> tensors;
  tensors[first] = whole_tensor(kernel.inputs[0]);
  tensors[second] = whole_tensor(kernel.inputs[1]);
  tensors[result] = whole_tensor(kernel.outputs[0]);
  return tensors;
}

/// Records a padded copy of the input, and then the convolution or its backward-filter over that copy.
void record_without_padding(Recording& recording, const Kernel& kernel, ConvolutionTensors<Operand> tensors) {
  lz_convolution geometry = *kernel.convolution;
  const Sizes padding = along_spatial_axes(geometry, &lz_spatial_axis::padding);
  Recorder recorder = recording.recorder();
  tensors.input = with_zero_padding(recorder, tensors.input, padding, padding);

  for (lz_spatial_axis& axis : geometry.axes) {
    axis.input_size += 2 * axis.padding;
    axis.padding = 0;
  }
  recording.record(make_convolution(result_role(kernel), geometry, tensors));
}

/// Records a convolution or a backward-filter without padding as a sum of products over its own views.
void record_as_contraction(Recording& recording, const Kernel& kernel) {
  const Shape domain = domain_of(kernel);
  Recorder recorder = recording.recorder();
  if (is_depthwise(*kernel.convolution)) {
    // As a matmul it would have one column. A reduce kernel can run its vectors along the groups instead.
    recorder.reduce(Opcode::kAdd, domain, kernel.inputs, kernel.outputs[0], [](auto x) { return x[0] * x[1]; });
  } else {
    recorder.matmul(domain, kernel.inputs[0], kernel.inputs[1], kernel.outputs[0]);
  }
}

/// Appends `kernel` to `kernels` if the back end takes it, and otherwise what it decomposes into.
void append_decomposed(Kernel kernel, Plan& plan, const Limits& limits, std::vector<Kernel>& kernels) {
  if (!kernel.convolution || limits.takes(kernel)) return kernels.push_back(std::move(kernel));

  Recording recording(plan, limits, kernel.steps[0]);
  if (kernel.kind == KernelKind::kConvolutionBackwardData) {
    record_backward_data(recording, *kernel.convolution, tensors_of(kernel, plan), kernel.nonfinite_filter_flag);
  } else if (is_padded(*kernel.convolution)) {
    record_without_padding(recording, kernel, tensors_of(kernel, plan));
  } else {
    record_as_contraction(recording, kernel);
  }

  // The first two cases give convolutions of the third, and that gives none.
  for (Kernel& part : std::move(recording).kernels()) append_decomposed(std::move(part), plan, limits, kernels);
}

}  // namespace

void decompose_convolutions(Plan& plan, const Limits& limits) {
  for (Phase& phase : plan.phases) {
    std::vector<Kernel> recorded = std::exchange(phase.kernels, {});
    phase.kernels.reserve(recorded.size());
    for (Kernel& kernel : recorded) append_decomposed(std::move(kernel), plan, limits, phase.kernels);
  }
}

}  // namespace lazuli
