#include "lazuli/backends/cpu/executable.h"

#include <vector>

#include "lazuli/backends/cpu/float_mode.h"
#include "lazuli/backends/cpu/stage.h"

namespace lazuli::cpu {
namespace {

class CpuExecutable final : public HostExecutable {
 public:
  CpuExecutable(const Plan& plan, const Primitives& simd, ThreadPool& pool) : workers_(pool) {
    size_t first = 0;
    for (const Phase& phase : plan.phases) {
      std::vector<Step>& steps = phase.commits ? commit_steps_ : compute_steps_;
      if (phase.tiled) {
        steps.push_back({make_tiled_stage(plan, phase, simd, weights_), first});
        first += phase.kernels.size();
      } else {
        for (const Kernel& kernel : phase.kernels) steps.push_back({make_split_stage(kernel, simd), first++});
      }
    }
  }

  absl::Status run(const Launch& launch, std::optional<Fault>& fault) override {
    const KernelFloatMode mode;
    absl::Status status;
    Launch part = launch;
    for (const auto& [stage, first_kernel] : launch.commit ? commit_steps_ : compute_steps_) {
      if (!launch.seconds.empty()) part.seconds = launch.seconds.subspan(first_kernel);
      status = stage->run(part, workers_);
      if (!status.ok()) break;
    }
    workers_.collect_faults(fault);
    return status;
  }

  BackendMemory memory(int64_t batch) const override {
    StageMemory stages;
    for (const auto* steps : {&compute_steps_, &commit_steps_}) {
      for (const Step& step : *steps) step.stage->count_memory(batch, workers_, stages);
    }
    double scratch = stages.own_bytes;
    for (const int64_t bytes : stages.worker_bytes) scratch += host_allocation_bytes(static_cast<double>(bytes));
    return {.packed_weights = weights_.bytes(stages.packs_changing_weights), .scratch = scratch};
  }

 private:
  struct Step {
    std::unique_ptr<Stage> stage;
    size_t first_kernel;
  };

  PackedWeights weights_;
  std::vector<Step> compute_steps_;
  std::vector<Step> commit_steps_;
  Workers workers_;
};

}  // namespace

std::unique_ptr<HostExecutable> make_executable(const Plan& plan, const Primitives& simd, ThreadPool& pool) {
  return std::make_unique<CpuExecutable>(plan, simd, pool);
}

}  // namespace lazuli::cpu
