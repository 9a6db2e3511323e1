#include "lazuli/train/distributed/ranks.h"

#include <xxhash.h>

#include <algorithm>
#include <numeric>

#include "lazuli/base/status.h"
#include "lazuli/compiler/parameter_store.h"
#include "lazuli/device/runtime/buffer_chunks.h"
#include "lazuli/train/distributed/collectives.h"

namespace lazuli {
namespace {

absl::StatusOr<bool> is_same_on_all(const Group& group, uint64_t hash) {
  const auto own = static_cast<double>(hash >> 11);  // The 53 bits that a double holds.
  LZ_ASSIGN_OR_RETURN(const std::span<const double> all, Collectives::of(group).gather(own));
  return std::ranges::count(all, own) == group.size();
}

absl::StatusOr<uint64_t> hash_parameters(const Graph& graph, const Parameters& parameters) {
  ParameterStore& store = ParameterStore::of(parameters);
  const auto lock = store.lock_for_reading();
  uint64_t hash = 0;
  for (const TensorRef& parameter : graph.parameters()) {
    LZ_ASSIGN_OR_RETURN(const Buffer buffer, store.find(parameter.name()));
    LZ_RETURN_IF_ERROR(read_in_chunks(buffer, [&](std::span<const std::byte> chunk) {
      hash = XXH3_64bits_withSeed(chunk.data(), chunk.size(), hash);
      return absl::OkStatus();
    }));
  }
  return hash;
}

}  // namespace

absl::Status broadcast_parameters(const Group& group, const Graph& graph, const Parameters& parameters) {
  ParameterStore& store = ParameterStore::of(parameters);
  const auto lock = store.lock_for_writing();
  std::vector<std::byte> copy;
  for (const TensorRef& parameter : graph.parameters()) {
    LZ_ASSIGN_OR_RETURN(const Buffer buffer, store.find(parameter.name()));
    const auto send = [&](std::span<const std::byte> chunk) {
      copy.assign(chunk.begin(), chunk.end());
      return Collectives::of(group).broadcast(copy);
    };
    const auto receive = [&](int64_t, std::span<std::byte> chunk) { return Collectives::of(group).broadcast(chunk); };
    LZ_RETURN_IF_ERROR(group.rank() == 0 ? read_in_chunks(buffer, send) : write_in_chunks(buffer, receive));
  }
  return absl::OkStatus();
}

absl::StatusOr<Share> find_share(const Group& group, const absl::StatusOr<int64_t>& own_samples) {
  if (!own_samples.ok()) return group.agree(own_samples.status());
  if (group.size() == 1) return Share{0, *own_samples, *own_samples};
  LZ_ASSIGN_OR_RETURN(const auto counts, Collectives::of(group).gather(static_cast<double>(*own_samples)));
  const auto before = [&](int rank) {
    return static_cast<int64_t>(std::accumulate(counts.begin(), counts.begin() + rank, 0.0));
  };
  return Share{before(group.rank()), *own_samples, before(group.size())};
}

absl::StatusOr<bool> have_like_devices(const Group& group, const Device& device) {
  const std::string& description = device.description();
  return is_same_on_all(group, XXH3_64bits(description.data(), description.size()));
}

absl::Status undo_drift(const Group& group, const Graph& graph, const Parameters& parameters) {
  const absl::StatusOr<uint64_t> hash = hash_parameters(graph, parameters);
  if (!hash.ok()) return group.agree(hash.status());
  LZ_ASSIGN_OR_RETURN(const bool is_same, is_same_on_all(group, *hash));
  return is_same ? absl::OkStatus() : group.agree(broadcast_parameters(group, graph, parameters));
}

}  // namespace lazuli
