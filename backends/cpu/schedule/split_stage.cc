// A stage of one kernel, such as an optimiser's update, or a sum over the batch that is too large for each worker to
// have a copy. Each worker computes a share of the output.
#include "lazuli/backends/cpu/schedule/routine_choice.h"
#include "lazuli/backends/cpu/schedule/stage.h"
#include "lazuli/backends/cpu/schedule/tile_sizes.h"
#include "lazuli/backends/host/host_backend.h"
#include "lazuli/base/status.h"

namespace lazuli::cpu {
namespace {

class SplitStage final : public Stage {
 public:
  SplitStage(const Plan& plan, const Kernel& kernel, const Primitives& simd, PackedWeights& weights)
      : compiled_(kernel, simd, find_large_steady_factor(kernel, plan)), weights_(weights) {
    const std::optional<Packing> packing = compiled_.routine().packing(/*batch=*/1);
    if (!packing) return;
    const TensorInfo& packed = plan.tensors[kernel.inputs[packing->input].tensor];
    if (packed.is_steady && packed.role == TensorRole::kExternal) steady_ = {weights.add(compiled_, plan), &compiled_};
    has_cached_weights_ = steady_ && keeps_weights_cached(plan, packing->bytes);
  }

  absl::Status run(const Launch& launch, Workers& workers) override {
    const Stopwatch stopwatch(launch.seconds, 0);
    const Division division = compiled_.divide(workers, launch.batch, has_cached_weights_);
    LZ_RETURN_IF_ERROR(workers.reserve(division.count, compiled_.worker_bytes()));

    if (steady_)
      LZ_RETURN_IF_ERROR(weights_.refresh({&*steady_, 1}, /*is_reread=*/false, launch, workers, division.count));
    const std::optional<Packing> packing = packing_for(division.count, launch.batch);
    if (packing) LZ_RETURN_IF_ERROR(pack(launch, workers, division.count, *packing));

    workers.run(division.count, [&](int index) {
      Call call = compiled_.whole_call(launch, workers[index]);
      if (steady_) call.packed = weights_.find(steady_->copy);
      if (packing) call.packed = workers.shared();
      compiled_.narrow_to_share(call, division, index);
      compiled_.run(call);
    });
    return absl::OkStatus();
  }

  void count_memory(int64_t batch, const Workers& workers, StageMemory& memory) const override {
    const int count = compiled_.divide(workers, batch, has_cached_weights_).count;
    memory.reserve(count, compiled_.worker_bytes());
    const std::optional<Packing> packing = packing_for(count, batch);
    if (packing) memory.shared_bytes = std::max(memory.shared_bytes, packing->bytes);
  }

 private:
  /// Several workers would each pack the same input, so they make one copy together beforehand. A single worker does
  /// better to pack a block at a time, as it goes.
  std::optional<Packing> packing_for(int workers, int64_t batch) const {
    return workers > 1 && !steady_ && compiled_.kernel().batched ? compiled_.routine().packing(batch) : std::nullopt;
  }

  absl::Status pack(const Launch& launch, Workers& workers, int count, const Packing& packing) {
    LZ_RETURN_IF_ERROR(workers.reserve_shared(packing.bytes));
    workers.run(count, [&](int index) {
      const Share parts(packing.parts, index, count);
      compiled_.routine().pack(compiled_.whole_call(launch, workers[index]), workers.shared(), parts.begin, parts.size);
    });
    return absl::OkStatus();
  }

  CompiledKernel compiled_;
  PackedWeights& weights_;
  /// The packed copy, if the kernel reads steady weights.
  std::optional<PackedWeights::Use> steady_;
  bool has_cached_weights_ = false;
};

}  // namespace

std::unique_ptr<Stage> make_split_stage(const Plan& plan, const Kernel& kernel, const Primitives& simd,
                                        PackedWeights& weights) {
  return std::make_unique<SplitStage>(plan, kernel, simd, weights);
}

}  // namespace lazuli::cpu
