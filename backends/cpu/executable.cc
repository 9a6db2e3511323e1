#include "lazuli/backends/cpu/executable.h"

#include <algorithm>
#include <vector>

#include "lazuli/backends/cpu/runtime/float_mode.h"
#include "lazuli/backends/cpu/schedule/routine_choice.h"
#include "lazuli/backends/cpu/schedule/stage.h"
#include "lazuli/backends/cpu/tables/table_stages.h"
#include "lazuli/base/status.h"

namespace lazuli::cpu {
namespace {

struct CpuResources final : SharedResources {
  explicit CpuResources(ThreadPool& pool) : workers(pool) {}

  Workers workers;
  PackedWeights::Shared weights;
};

class CpuExecutable final : public HostExecutable {
 public:
  CpuExecutable(const Plan& plan, const Primitives& simd, std::shared_ptr<CpuResources> resources)
      : plan_(plan), resources_(std::move(resources)), weights_(resources_->weights), workers_(resources_->workers) {
    TableStages tables(plan, simd);
    size_t next_kernel = 0;
    for (const Phase& phase : plan.phases) {
      std::vector<Step>& steps = phase.commits ? commit_steps_ : compute_steps_;
      if (phase.tiled) {
        steps.push_back({make_tiled_stage(plan, phase, simd, weights_), next_kernel});
        next_kernel += phase.kernels.size();
        continue;
      }

      const auto is_parallel = [&](const Kernel& kernel) {
        return can_run_in_parallel(kernel, phase) && !tables.takes(kernel);
      };
      for (std::span<const Kernel> rest = phase.kernels; !rest.empty();) {
        const size_t count = std::max<size_t>(1, std::ranges::find_if_not(rest, is_parallel) - rest.begin());
        std::unique_ptr<Stage> stage = count > 1               ? make_parallel_stage(rest.first(count), simd, workers_)
                                       : tables.takes(rest[0]) ? tables.make_stage(rest[0], phase)
                                                               : make_split_stage(plan, rest[0], simd, weights_);
        if (stage != nullptr) steps.push_back({std::move(stage), next_kernel});
        next_kernel += count;
        rest = rest.subspan(count);
      }
    }
  }

  absl::Status run(const Launch& launch, std::optional<Fault>& fault) override {
    LZ_RETURN_IF_ERROR(reserve_for(launch.batch));
    if (!launch.commit) workers_.give_up_kept_memory();
    const KernelFloatMode mode;
    absl::Status status;
    Launch of_stage = launch;
    for (const auto& [stage, first_kernel] : launch.commit ? commit_steps_ : compute_steps_) {
      if (!launch.seconds.empty()) of_stage.seconds = launch.seconds.subspan(first_kernel);
      status = stage->run(of_stage, workers_);
      if (!status.ok()) break;
    }
    workers_.collect_faults(fault);
    return status;
  }

  absl::Status prepare(const Launch& launch) override {
    LZ_RETURN_IF_ERROR(reserve_for(launch.batch));
    return weights_.refresh_steady(launch, workers_);
  }

  bool can_read_unaligned(int tensor) const override {
    for (const Phase& phase : plan_.phases) {
      for (const Kernel& kernel : phase.kernels) {
        for (int input = 0; input < std::ssize(kernel.inputs); ++input) {
          if (kernel.inputs[input].tensor == tensor && !cpu::can_read_unaligned(kernel, input)) return false;
        }
      }
    }
    return true;
  }

  BackendMemory memory(int64_t batch) const override {
    const StageMemory stages = stage_memory(batch);
    double scratch = stages.own_bytes + host_allocation_bytes(static_cast<double>(stages.shared_bytes));
    for (const int64_t bytes : stages.worker_bytes) scratch += host_allocation_bytes(static_cast<double>(bytes));
    return {.packed_weights = weights_.bytes(stages.packs_changing_weights), .scratch = scratch};
  }

 private:
  struct Step {
    std::unique_ptr<Stage> stage;
    /// Counted through the whole plan, as in Launch::seconds.
    size_t first_kernel;
  };

  StageMemory stage_memory(int64_t batch) const {
    StageMemory memory;
    for (const auto* steps : {&compute_steps_, &commit_steps_}) {
      for (const Step& step : *steps) step.stage->count_memory(batch, workers_, memory);
    }
    return memory;
  }

  /// Gives each worker the most that any stage needs. Growing stage by stage would leave freed blocks in the heap.
  absl::Status reserve_for(int64_t batch) {
    if (batch <= largest_batch_) return absl::OkStatus();
    const StageMemory memory = stage_memory(batch);
    const std::vector<int64_t>& worker_bytes = memory.worker_bytes;
    LZ_RETURN_IF_ERROR(workers_.reserve_shared(memory.shared_bytes));
    for (int worker = 0; worker < std::ssize(worker_bytes); ++worker) {
      LZ_RETURN_IF_ERROR(workers_.reserve(worker + 1, worker_bytes[worker]));
    }
    largest_batch_ = batch;
    return absl::OkStatus();
  }

  const Plan& plan_;
  std::shared_ptr<CpuResources> resources_;
  PackedWeights weights_;
  std::vector<Step> compute_steps_;
  std::vector<Step> commit_steps_;
  Workers& workers_;
  int64_t largest_batch_ = -1;
};

}  // namespace

std::unique_ptr<HostExecutable> make_executable(const Plan& plan, const Primitives& simd, ThreadPool& pool,
                                                std::shared_ptr<SharedResources>& shared) {
  if (shared == nullptr) shared = std::make_shared<CpuResources>(pool);
  return std::make_unique<CpuExecutable>(plan, simd, std::static_pointer_cast<CpuResources>(shared));
}

}  // namespace lazuli::cpu
