// A stage of kernels that do not depend on each other: the checks of a step's gradients, or the updates of its
// parameters. Most are too small to repay a barrier each, but together they are not.
//
// A worker takes the same part of a tensor in both, and in adding up the private sums before them, so that part stays
// in its core's cache.
#include <algorithm>

#include "lazuli/backends/cpu/schedule/stage.h"
#include "lazuli/backends/host/host_backend.h"
#include "lazuli/base/status.h"

namespace lazuli::cpu {
namespace {

class ParallelStage final : public Stage {
 public:
  ParallelStage(std::span<const Kernel> kernels, const Primitives& simd, const Workers& workers) {
    double cycles = 0;
    int64_t bytes = 0;
    parts_.reserve(kernels.size());
    for (const Kernel& kernel : kernels) {
      const CompiledKernel& compiled = parts_.emplace_back(Part{CompiledKernel(kernel, simd)}).compiled;
      cycles += compiled.cycles(/*batch=*/1);
      bytes += count_points(kernel) * int64_t{sizeof(float)};
      worker_bytes_ = std::max(worker_bytes_, compiled.worker_bytes());
    }
    count_ = std::max(workers.count_for(cycles, INT64_MAX), workers.count_for_spread_bytes(bytes, INT64_MAX));

    // Kernels that only some of the workers take go to them in turn.
    constexpr int64_t kMinPointsOfShare = 512;
    int next_worker = 0;
    for (Part& part : parts_) {
      const int64_t shares = std::clamp<int64_t>(count_points(part.compiled.kernel()) / kMinPointsOfShare, 1, count_);
      part.division = part.compiled.divide_among(static_cast<int>(shares), /*batch=*/1);
      if (part.division.count == count_) continue;
      part.first_worker = next_worker;
      next_worker = (next_worker + part.division.count) % count_;
    }
  }

  absl::Status run(const Launch& launch, Workers& workers) override {
    LZ_RETURN_IF_ERROR(workers.reserve(count_, worker_bytes_));
    workers.run(count_, [&](int index) {
      for (const Part& part : parts_) {
        const int share = index - part.first_worker + (index < part.first_worker ? count_ : 0);
        if (share >= part.division.count) continue;

        const Stopwatch stopwatch(share == 0 ? launch.seconds : std::span<double>(), &part - parts_.data());
        Call call = part.compiled.whole_call(launch, workers[index]);
        part.compiled.narrow_to_share(call, part.division, share);
        part.compiled.run(call);
      }
    });
    return absl::OkStatus();
  }

  void count_memory(int64_t /*batch*/, const Workers& /*workers*/, StageMemory& memory) const override {
    memory.reserve(count_, worker_bytes_);
  }

 private:
  struct Part {
    CompiledKernel compiled;
    Division division;
    /// The one that takes the first share.
    int first_worker = 0;
  };

  static int64_t count_points(const Kernel& kernel) {
    int64_t points = 1;
    for (const int64_t extent : kernel.extents) points *= extent;
    return points;
  }

  std::vector<Part> parts_;
  int count_ = 1;
  int64_t worker_bytes_ = 0;
};

}  // namespace

// A check writes nothing, and the kernels of a commit may run in any order.
bool can_run_in_parallel(const Kernel& kernel, const Phase& phase) {
  return !kernel.batched && (phase.commits || kernel.is_check());
}

std::unique_ptr<Stage> make_parallel_stage(std::span<const Kernel> kernels, const Primitives& simd,
                                           const Workers& workers) {
  return std::make_unique<ParallelStage>(kernels, simd, workers);
}

}  // namespace lazuli::cpu
