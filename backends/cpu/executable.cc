#include "lazuli/backends/cpu/executable.h"

#include <vector>

#include "lazuli/backends/cpu/float_mode.h"
#include "lazuli/backends/cpu/stage.h"

namespace lazuli::cpu {
namespace {

class CpuExecutable final : public HostExecutable {
 public:
  CpuExecutable(const Plan& plan, const Primitives& simd, ThreadPool& pool) : workers_(pool) {
    for (const Phase& phase : plan.phases) {
      std::vector<std::unique_ptr<Stage>>& stages = phase.commits ? commit_stages_ : compute_stages_;
      if (phase.tiled) {
        stages.push_back(make_tiled_stage(plan, phase, simd));
      } else {
        for (const Kernel& kernel : phase.kernels) stages.push_back(make_split_stage(kernel, simd));
      }
    }
  }

  absl::Status run(const Launch& launch, std::optional<Fault>& fault) override {
    const KernelFloatMode mode;
    absl::Status status;
    for (const std::unique_ptr<Stage>& stage : launch.commit ? commit_stages_ : compute_stages_) {
      status = stage->run(launch, workers_);
      if (!status.ok()) break;
    }
    workers_.collect_faults(fault);
    return status;
  }

 private:
  std::vector<std::unique_ptr<Stage>> compute_stages_;
  std::vector<std::unique_ptr<Stage>> commit_stages_;
  Workers workers_;
};

}  // namespace

std::unique_ptr<HostExecutable> make_executable(const Plan& plan, const Primitives& simd, ThreadPool& pool) {
  return std::make_unique<CpuExecutable>(plan, simd, pool);
}

}  // namespace lazuli::cpu
