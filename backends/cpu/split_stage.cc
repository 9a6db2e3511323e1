#include <algorithm>

#include "lazuli/backends/cpu/stage.h"
#include "lazuli/backends/host_backend.h"
#include "lazuli/device/status.h"

namespace lazuli::cpu {
namespace {

class SplitStage final : public Stage {
 public:
  SplitStage(const Kernel& kernel, const Primitives& simd) : compiled_(kernel, simd) {
    if (kernel.outputs.empty()) return;
    // The outermost axis that is long enough, else the longest. Shares of the last axis are whole cache lines.
    constexpr int64_t kEnoughParts = 64;
    int64_t most_parts = 1;
    const int axes = kernel.rank() - (kernel.kind == KernelKind::kRow ? 1 : 0);
    for (int axis = 0; axis < axes && most_parts < kEnoughParts; ++axis) {
      const int64_t stride = kernel.outputs[0].strides[axis];
      const int64_t unit = stride == 1 ? kMaxLanes : 1;
      const int64_t parts = divide_up(typical_extent(kernel, axis), unit);
      if (stride == 0 || parts <= most_parts) continue;
      most_parts = parts;
      axis_ = axis;
      unit_ = unit;
    }
  }

  absl::Status run(const Launch& launch, Workers& workers) const override {
    const Stopwatch stopwatch(launch.seconds, 0);
    const int64_t extent = axis_ == kNoAxis ? 1 : compiled_.kernel().extent(axis_, launch.batch);
    const int count = workers.count_for(compiled_.cycles(launch.batch), divide_up(extent, unit_));
    LZ_RETURN_IF_ERROR(workers.reserve(count, compiled_.worker_bytes()));
    workers.run(count, [&](int index) {
      Call call = compiled_.whole_call(launch, workers[index]);
      if (count > 1) {
        const Share share(extent, index, count, unit_);
        compiled_.narrow(call, axis_, share.begin, share.size);
      }
      compiled_.run(call);
    });
    return absl::OkStatus();
  }

 private:
  CompiledKernel compiled_;
  int axis_ = kNoAxis;
  int64_t unit_ = 1;
};

}  // namespace

std::unique_ptr<Stage> make_split_stage(const Kernel& kernel, const Primitives& simd) {
  return std::make_unique<SplitStage>(kernel, simd);
}

}  // namespace lazuli::cpu
