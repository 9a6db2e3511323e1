#include "lazuli/device/passes/narrow_matmuls.h"

#include <algorithm>
#include <unordered_map>
#include <utility>

#include "lazuli/device/kernel/recording.h"

namespace lazuli {
namespace {

/// Whether each element that is rounded takes part in enough products to repay that. Thin layers, such as the last of a
/// network, therefore keep all their digits.
bool gains_by_narrow_inputs(const Kernel& matmul) {
  constexpr double kMinReuse = 32;
  constexpr int64_t kTypicalBatch = 128;
  const auto reuse_of = [&](const View& view) {
    double reuse = 1;
    for (int axis = 0; axis < matmul.rank(); ++axis) {
      if (view.strides[axis] == 0) reuse *= static_cast<double>(matmul.extent(axis, kTypicalBatch));
    }
    return reuse;
  };
  return std::min({reuse_of(matmul.inputs[0]), reuse_of(matmul.inputs[1]), reuse_of(matmul.outputs[0])}) >= kMinReuse;
}

}  // namespace

void narrow_matmuls(Plan& plan, DType precision, const Limits& limits) {
  if (!is_narrow(precision) || !limits.has_matmul_of(precision)) return;

  std::unordered_map<int, int> narrow_copies;
  for (Phase& phase : plan.phases) {
    for (Kernel& kernel : std::exchange(phase.kernels, {})) {
      const auto is_f32 = [](const View& view) { return view.dtype == DType::kF32; };
      const bool is_narrowed = kernel.kind == KernelKind::kMatmul && std::ranges::all_of(kernel.inputs, is_f32) &&
                               !kernel.guard && gains_by_narrow_inputs(kernel);
      for (View& input : std::span(kernel.inputs).first(is_narrowed ? 2 : 0)) {
        if (!narrow_copies.contains(input.tensor)) {
          Recording recording(plan, limits, kernel.steps[0]);
          const Operand whole = {.tensor = input.tensor, .type = plan.tensors[input.tensor].type};
          narrow_copies[input.tensor] = recording.recorder().converted(whole, precision).tensor;
          phase.kernels.push_back(std::move(recording).kernels()[0]);
        }
        input.tensor = narrow_copies[input.tensor];
        input.dtype = precision;
      }
      phase.kernels.push_back(std::move(kernel));
    }
  }
}

}  // namespace lazuli
