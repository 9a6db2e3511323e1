#include "lazuli/backends/cpu/stage.h"
#include "lazuli/backends/host_backend.h"
#include "lazuli/device/status.h"

namespace lazuli::cpu {
namespace {

class SplitStage final : public Stage {
 public:
  SplitStage(const Kernel& kernel, const Primitives& simd) : compiled_(kernel, simd) {}

  absl::Status run(const Launch& launch, Workers& workers) override {
    const Stopwatch stopwatch(launch.seconds, 0);
    const Division division = compiled_.divide(workers, launch.batch);
    LZ_RETURN_IF_ERROR(workers.reserve(division.count, compiled_.worker_bytes()));
    workers.run(division.count, [&](int index) {
      Call call = compiled_.whole_call(launch, workers[index]);
      compiled_.narrow_to_share(call, division, index);
      compiled_.run(call);
    });
    return absl::OkStatus();
  }

 private:
  CompiledKernel compiled_;
};

}  // namespace

std::unique_ptr<Stage> make_split_stage(const Kernel& kernel, const Primitives& simd) {
  return std::make_unique<SplitStage>(kernel, simd);
}

}  // namespace lazuli::cpu
