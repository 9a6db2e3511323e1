#include "lazuli/backends/cpu/schedule/packed_weights.h"

#include <algorithm>

#include <set>
#include <utility>
#include "lazuli/base/status.h"

namespace lazuli::cpu {

int PackedWeights::add(const CompiledKernel& compiled, const Plan& plan) {
  const std::optional<Packing> packing = compiled.routine().packing(/*batch=*/1);
  if (!packing) return kNone;
  const int tensor = compiled.kernel().inputs[packing->input].tensor;
  const TensorInfo& weights = plan.tensors[tensor];
  if (weights.type.shape.batched()) return kNone;

  const auto [number, is_new] = numbers_.try_emplace({tensor, packing->layout}, static_cast<int>(copies_.size()));
  if (!is_new) return number->second;

  Copy& copy = copies_.emplace_back(Copy{packing->bytes, packing->parts, tensor, weights.type.bytes()});
  if (weights.is_steady && weights.role == TensorRole::kExternal) {
    copy.steady = find_or_add_steady(weights, *packing);
    steady_uses_.push_back({number->second, &compiled});
  } else {
    copy.offset = std::exchange(changing_bytes_, changing_bytes_ + round_up(packing->bytes, kAlignment));
  }
  return number->second;
}

std::shared_ptr<PackedWeights::SteadyCopy> PackedWeights::find_or_add_steady(const TensorInfo& weights,
                                                                             const Packing& packing) {
  const std::pair key(weights.weights_number, packing.layout);
  if (std::shared_ptr<SteadyCopy> known = shared_.steady[key].lock()) return known;

  std::erase_if(shared_.steady, [](const auto& entry) { return entry.second.expired(); });
  auto copy = std::make_shared<SteadyCopy>(SteadyCopy{own_pool_, own_pool_->bytes});
  own_pool_->bytes += round_up(packing.bytes, kAlignment);
  shared_.steady[key] = copy;
  return copy;
}

bool PackedWeights::any_changes(std::span<const Use> uses) const {
  return std::ranges::any_of(uses, [&](const Use& use) { return !copies_[use.copy].steady; });
}

double PackedWeights::bytes(bool with_changing) const {
  std::set<const Pool*> pools;
  for (const Use& use : steady_uses_) pools.insert(copies_[use.copy].steady->pool.get());
  double bytes = with_changing ? host_allocation_bytes(static_cast<double>(changing_bytes_)) : 0;
  for (const Pool* pool : pools) bytes += host_allocation_bytes(static_cast<double>(pool->bytes));
  return bytes;
}

absl::Status PackedWeights::refresh_steady(const Launch& launch, Workers& workers) {
  for (const Use& use : steady_uses_) LZ_RETURN_IF_ERROR(workers.reserve(1, use.maker->worker_bytes()));
  return refresh(steady_uses_, /*is_reread=*/false, launch, workers, /*count=*/1);
}

absl::Status PackedWeights::refresh(std::span<const Use> uses, bool is_reread, const Launch& launch, Workers& workers,
                                    int count) {
  const auto needs_packing = [&](const Copy& copy) {
    return copy.steady ? copy.steady->version != launch.weights_version : is_reread;
  };

  // Find out what has to be packed, and make sure that it has memory.
  int64_t bytes_to_pack = 0;
  for (const Use& use : uses) {
    Copy& copy = copies_[use.copy];
    copy.is_valid = copy.steady || is_reread;
    if (!needs_packing(copy)) continue;

    bytes_to_pack += copy.bytes;
    if (!copy.steady) {
      LZ_RETURN_IF_ERROR(shared_.changing.reserve(changing_bytes_, "packed weights"));
    } else if (Pool& pool = *copy.steady->pool; pool.memory == nullptr) {
      LZ_ASSIGN_OR_RETURN(pool.memory, within("packed weights", allocate_host_memory(pool.bytes)));
    }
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
      Call call = maker->whole_call(launch, workers[index]);
      if (copy.steady && !launch.is_mapped.empty() && launch.is_mapped[copy.source] != 0)
        call.mapped_input = {host_pointer(launch.tensors[copy.source]), static_cast<size_t>(copy.source_bytes)};
      maker->routine().pack(call, memory_of(copy), parts.begin, parts.size);
    }
  });
  for (const Use& use : uses) {
    if (const auto& steady = copies_[use.copy].steady) steady->version = launch.weights_version;
  }
  return absl::OkStatus();
}

}  // namespace lazuli::cpu
