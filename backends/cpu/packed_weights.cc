#include "lazuli/backends/cpu/packed_weights.h"

#include "lazuli/device/status.h"

namespace lazuli::cpu {

int PackedWeights::add(const CompiledKernel& compiled, const Plan& plan) {
  const std::optional<Packing> packing = compiled.routine().packing(/*batch=*/1);
  if (!packing) return kNone;
  const TensorInfo& weights = plan.tensors[compiled.kernel().inputs[packing->input].tensor];
  if (weights.type.shape.batched()) return kNone;
  copies_.push_back({&compiled, *packing, weights.is_steady && weights.role == TensorRole::kExternal});
  return static_cast<int>(copies_.size()) - 1;
}

absl::Status PackedWeights::refresh(const Launch& launch, Workers& workers, bool is_reread, int count) {
  const auto is_due = [&](const Copy& copy) { return copy.is_steady ? version_ != launch.weights_version : is_reread; };
  int64_t due_bytes = 0;
  for (Copy& copy : copies_) {
    copy.is_valid = copy.is_steady || is_reread;
    if (!is_due(copy)) continue;
    due_bytes += copy.packing.bytes;
    if (copy.memory != nullptr) continue;
    LZ_ASSIGN_OR_RETURN(copy.memory, within("packed weights", allocate_host_memory(copy.packing.bytes)));
  }
  if (due_bytes == 0) return absl::OkStatus();

  const int packers = workers.count_for(static_cast<double>(due_bytes) / 4, count);
  workers.run(packers, [&](int index) {
    for (const Copy& copy : copies_) {
      if (!is_due(copy)) continue;
      const Share parts(copy.packing.parts, index, packers);
      const Call call = copy.compiled->whole_call(launch, workers[index]);
      copy.compiled->routine().pack(call, copy.memory.get(), parts.begin, parts.size);
    }
  });
  version_ = launch.weights_version;
  return absl::OkStatus();
}

}  // namespace lazuli::cpu
