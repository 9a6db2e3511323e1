#include "lazuli/backends/cpu/schedule/streaming.h"

#include "lazuli/base/host_memory.h"
#include "lazuli/device/kernel/plan.h"

namespace lazuli::cpu {

int64_t min_streamed_batch(const Plan& plan, const Kernel& kernel) {
  constexpr int64_t kLeastBytes = int64_t{8} << 20;
  if ((kernel.kind != KernelKind::kMap && kernel.kind != KernelKind::kRow) || kernel.outputs.size() != 1)
    return INT64_MAX;
  const View& view = kernel.outputs[0];
  const TensorInfo& tensor = plan.tensors[view.tensor];
  if (tensor.role != TensorRole::kResult || !tensor.type.shape.batched()) return INT64_MAX;
  const auto [writers, readers] = count_usage(plan)[view.tensor];
  return writers == 1 && readers == 0 ? divide_up(kLeastBytes, tensor.type.bytes()) : INT64_MAX;
}

}  // namespace lazuli::cpu
