#include "lazuli/backends/cpu/schedule/packed_weights.h"

#include <algorithm>

#include "lazuli/base/status.h"

namespace lazuli::cpu {

int PackedWeights::add(const CompiledKernel& compiled, const Plan& plan) {
  const std::optional<Packing> packing = compiled.routine().packing(/*batch=*/1);
  if (!packing) return kNone;
  const int tensor = compiled.kernel().inputs[packing->input].tensor;
  const TensorInfo& weights = plan.tensors[tensor];
  if (weights.type.shape.batched()) return kNone;

  const auto [number, is_new] = numbers_.try_emplace({tensor, packing->layout}, static_cast<int>(copies_.size()));
  if (is_new) {
    const bool is_steady = weights.is_steady && weights.role == TensorRole::kExternal;
    Pool& pool = is_steady ? steady_ : changing_;
    copies_.push_back({pool.bytes, packing->bytes, packing->parts, is_steady});
    pool.bytes += round_up(packing->bytes, kAlignment);
  }
  return number->second;
}

bool PackedWeights::any_changes(std::span<const Use> uses) const {
  return std::ranges::any_of(uses, [&](const Use& use) { return !copies_[use.copy].is_steady; });
}

double PackedWeights::bytes(bool with_changing) const {
  const auto bytes_of = [](const Pool& pool) { return host_allocation_bytes(static_cast<double>(pool.bytes)); };
  return bytes_of(steady_) + (with_changing ? bytes_of(changing_) : 0);
}

absl::Status PackedWeights::refresh(std::span<const Use> uses, bool is_reread, const Launch& launch, Workers& workers,
                                    int count) {
  const auto needs_packing = [&](const Copy& copy) {
    return copy.is_steady ? copy.version != launch.weights_version : is_reread;
  };

  // Find out what has to be packed, and make sure that it has memory.
  int64_t bytes_to_pack = 0;
  for (const Use& use : uses) {
    Copy& copy = copies_[use.copy];
    copy.is_valid = copy.is_steady || is_reread;
    if (!needs_packing(copy)) continue;
    bytes_to_pack += copy.bytes;
    Pool& pool = copy.is_steady ? steady_ : changing_;
    if (pool.memory != nullptr) continue;
    LZ_ASSIGN_OR_RETURN(pool.memory, within("packed weights", allocate_host_memory(pool.bytes)));
  }
  if (bytes_to_pack == 0) return absl::OkStatus();

  // Each worker packs its share of every copy.
  constexpr double kBytesPerCycle = 4;
  const int packers = workers.count_for(static_cast<double>(bytes_to_pack) / kBytesPerCycle, count);
  workers.run(packers, [&](int index) {
    for (const auto& [number, maker] : uses) {
      const Copy& copy = copies_[number];
      if (!needs_packing(copy)) continue;
      const Share parts(copy.parts, index, packers);
      maker->routine().pack(maker->whole_call(launch, workers[index]), memory_of(copy), parts.begin, parts.size);
    }
  });
  for (const Use& use : uses) copies_[use.copy].version = launch.weights_version;
  return absl::OkStatus();
}

}  // namespace lazuli::cpu
