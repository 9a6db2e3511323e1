// A stage of one kernel, such as an optimiser's update, or a sum over the batch that is too large for each worker to
// have a copy. Each worker computes a share of the output.
#include "lazuli/backends/cpu/schedule/stage.h"
#include "lazuli/backends/host/host_backend.h"
#include "lazuli/base/status.h"

namespace lazuli::cpu {
namespace {

class SplitStage final : public Stage {
 public:
  SplitStage(const Kernel& kernel, const Primitives& simd) : compiled_(kernel, simd) {}

  absl::Status run(const Launch& launch, Workers& workers) override {
    const Stopwatch stopwatch(launch.seconds, 0);
    const Division division = compiled_.divide(workers, launch.batch);
    LZ_RETURN_IF_ERROR(workers.reserve(division.count, compiled_.worker_bytes()));

    const std::optional<Packing> packing = packing_for(division.count, launch.batch);
    if (packing) LZ_RETURN_IF_ERROR(pack(launch, workers, division.count, *packing));

    workers.run(division.count, [&](int index) {
      Call call = compiled_.whole_call(launch, workers[index]);
      if (packing) call.packed = packed_.memory.get();
      compiled_.narrow_to_share(call, division, index);
      compiled_.run(call);
    });
    return absl::OkStatus();
  }

  void count_memory(int64_t batch, const Workers& workers, StageMemory& memory) const override {
    const int count = compiled_.divide(workers, batch).count;
    memory.reserve(count, compiled_.worker_bytes());
    const std::optional<Packing> packing = packing_for(count, batch);
    if (packing) memory.own_bytes += host_allocation_bytes(static_cast<double>(packing->bytes));
  }

 private:
  /// Several workers would each pack the same input, so they make one copy together beforehand. A single worker does
  /// better to pack a block at a time, as it goes.
  std::optional<Packing> packing_for(int workers, int64_t batch) const {
    return workers > 1 ? compiled_.routine().packing(batch) : std::nullopt;
  }

  absl::Status pack(const Launch& launch, Workers& workers, int count, const Packing& packing) {
    LZ_RETURN_IF_ERROR(packed_.reserve(packing.bytes, "a packed input"));
    workers.run(count, [&](int index) {
      const Share parts(packing.parts, index, count);
      compiled_.routine().pack(compiled_.whole_call(launch, workers[index]), packed_.memory.get(), parts.begin,
                               parts.size);
    });
    return absl::OkStatus();
  }

  CompiledKernel compiled_;
  GrowingMemory packed_;
};

}  // namespace

std::unique_ptr<Stage> make_split_stage(const Kernel& kernel, const Primitives& simd) {
  return std::make_unique<SplitStage>(kernel, simd);
}

}  // namespace lazuli::cpu
