// Within each region, tensors are placed in the order of their first use, each in the smallest gap that fits it among
// those that dead tensors have left.
#include "lazuli/device/passes/plan_memory.h"

#include <algorithm>
#include <iterator>
#include <limits>
#include <map>
#include <set>
#include <unordered_map>
#include <utility>

#include "lazuli/base/host_memory.h"

namespace lazuli {
namespace {

constexpr int kForever = std::numeric_limits<int>::max();

/// A range of kernels, with both its ends. Kernels are counted through all phases. In the arena of a plan with waves,
/// it is a range of those.
struct Lifetime {
  int first = kForever;
  int last = -1;

  bool empty() const { return last < 0; }

  void include(const Lifetime& other) {
    first = std::min(first, other.first);
    last = std::max(last, other.last);
  }
};

/// A best-fit allocator of offsets, in a region that grows as needed.
class OffsetAllocator {
 public:
  int64_t region_bytes() const { return end_; }

  int64_t allocate(int64_t bytes) {
    const auto best_fit = gaps_by_size_.lower_bound({bytes, 0});
    if (best_fit != gaps_by_size_.end()) {
      const auto [gap_bytes, offset] = *best_fit;
      remove_gap(offset);
      if (gap_bytes > bytes) add_gap(offset + bytes, gap_bytes - bytes);
      return offset;
    }

    // The region has to grow. A gap at its end, though too small, makes up part of what is needed.
    const int64_t offset = absorb_gap_before(end_);
    end_ = offset + bytes;
    return offset;
  }

  /// The new gap is joined with those on either side of it.
  void release(int64_t offset, int64_t bytes) {
    int64_t stop = offset + bytes;
    if (gaps_by_offset_.contains(stop)) stop += remove_gap(stop);
    const int64_t start = absorb_gap_before(offset);
    add_gap(start, stop - start);
  }

 private:
  void add_gap(int64_t offset, int64_t bytes) {
    gaps_by_offset_[offset] = bytes;
    gaps_by_size_.emplace(bytes, offset);
  }

  /// Returns its size.
  int64_t remove_gap(int64_t offset) {
    const int64_t bytes = gaps_by_offset_.extract(offset).mapped();
    gaps_by_size_.erase({bytes, offset});
    return bytes;
  }

  /// Removes the gap that ends at `offset`, and returns its start. If there is none, it returns `offset`.
  int64_t absorb_gap_before(int64_t offset) {
    const auto after = gaps_by_offset_.lower_bound(offset);
    if (after == gaps_by_offset_.begin()) return offset;

    const auto [start, bytes] = *std::prev(after);
    if (start + bytes != offset) return offset;
    remove_gap(start);
    return start;
  }

  int64_t end_ = 0;
  std::map<int64_t, int64_t> gaps_by_offset_;           ///< To their sizes.
  std::set<std::pair<int64_t, int64_t>> gaps_by_size_;  ///< With their offsets.
};

struct MemoryRequest {
  int tensor;
  Lifetime lifetime;
  int64_t bytes;
};

/// Places the requests in `region`, and returns its size.
int64_t place_in_region(std::vector<MemoryRequest>& requests, Region region, Plan& plan) {
  const auto order = [](const MemoryRequest& request) { return std::pair(request.lifetime.first, request.tensor); };
  std::ranges::sort(requests, {}, order);

  OffsetAllocator allocator;
  std::multimap<int, const MemoryRequest*> alive_by_last_use;
  for (const MemoryRequest& request : requests) {
    while (!alive_by_last_use.empty() && alive_by_last_use.begin()->first < request.lifetime.first) {
      const MemoryRequest& dead = *alive_by_last_use.extract(alive_by_last_use.begin()).mapped();
      allocator.release(plan.placements[dead.tensor].offset, dead.bytes);
    }

    plan.placements[request.tensor] = {region, allocator.allocate(request.bytes)};
    alive_by_last_use.emplace(request.lifetime.last, &request);
  }
  return allocator.region_bytes();
}

/// When a tensor is in use, which depends on the region that it lives in.
///
/// One part of a tile goes through the kernels one by one. But seen from the tile, a run in parts is at all of its
/// kernels at once, since it goes through them again for each part. In the same way, seen from the arena, a tiled phase
/// is at all of its kernels at once, and so is a wave.
struct TensorUses {
  Lifetime in_part;
  Lifetime in_tile;
  Lifetime in_arena;
  /// The tiled phase that has all of the uses, if there is one. The same for a run in parts.
  const Phase* only_phase = nullptr;
  const TileRun* only_run = nullptr;

  void include(const TensorUses& use) {
    const bool is_first = in_part.empty();
    only_phase = is_first || only_phase == use.only_phase ? use.only_phase : nullptr;
    only_run = is_first || only_run == use.only_run ? use.only_run : nullptr;
    in_part.include(use.in_part);
    in_tile.include(use.in_tile);
    in_arena.include(use.in_arena);
  }
};

/// A use by kernel `index` of `phase`, in `run` if the phase is tiled. `start` counts the kernels before the phase.
TensorUses use_by_kernel(const Phase& phase, const TileRun* run, int start, int index) {
  const Lifetime now = {start + index, start + index};
  TensorUses use = {now, now, now};
  if (phase.tiled) use.in_arena = {start, start + static_cast<int>(phase.kernels.size()) - 1};
  if (phase.wave != 0) use.in_arena = {phase.wave, phase.wave};
  if (!phase.tiled) return use;

  use.only_phase = &phase;
  if (run->in_parts) {
    use.only_run = run;
    use.in_tile = {start + run->begin, start + run->end - 1};
  }
  return use;
}

std::vector<TensorUses> find_uses(const Plan& plan) {
  std::vector<TensorUses> uses(plan.tensors.size());
  // For each tensor that is computed on demand, the tensors that it is computed from. Its readers use those.
  std::unordered_map<int, std::vector<int>> sources;
  int start = 0;
  for (const Phase& phase : plan.phases) {
    const TileRun* run = phase.runs.data();
    for (int index = 0; index < std::ssize(phase.kernels); ++index) {
      if (phase.tiled && index == run->end) ++run;
      const TensorUses use = use_by_kernel(phase, run, start, index);
      const Kernel& kernel = phase.kernels[index];
      kernel.for_each_tensor_view([&](const View& view) {
        if (!plan.is_on_demand(view)) return uses[view.tensor].include(use);
        for (const int source : sources[view.tensor]) uses[source].include(use);
      });
      if (!kernel.outputs.empty() && plan.is_on_demand(kernel.outputs[0])) {
        for (const View& input : kernel.inputs) sources[kernel.outputs[0].tensor].push_back(input.tensor);
      }
    }
    start += static_cast<int>(phase.kernels.size());
  }
  return uses;
}

}  // namespace

void plan_memory(Plan& plan, bool reuse, int64_t max_tile_bytes) {
  const std::vector<TensorUses> uses = find_uses(plan);
  std::map<Region, std::vector<MemoryRequest>> requests;
  const auto request_arena = [&](int tensor, bool is_kept) {
    const TensorType& type = plan.tensors[tensor].type;
    const Lifetime lifetime = {uses[tensor].in_arena.first, is_kept ? kForever : uses[tensor].in_arena.last};
    requests[type.shape.batched() ? Region::kPerSample : Region::kFixed].push_back(
        {tensor, lifetime, round_up(type.bytes(), kAlignment)});
  };

  // Each tensor goes to the smallest region that all of its uses can see.
  for (int tensor = 0; tensor < std::ssize(plan.tensors); ++tensor) {
    const TensorInfo& info = plan.tensors[tensor];
    const TensorUses& use = uses[tensor];
    if (info.role == TensorRole::kExternal || use.in_part.empty()) continue;

    const bool is_kept = !reuse || info.role == TensorRole::kResult;
    if (is_kept || !info.type.shape.batched() || use.only_phase == nullptr) {
      request_arena(tensor, is_kept);
      continue;
    }
    const int64_t bytes = round_up(info.type.bytes() / use.only_phase->slices, kAlignment);
    if (use.only_run != nullptr) {
      requests[Region::kTilePart].push_back({tensor, use.in_part, bytes});
    } else {
      requests[Region::kTile].push_back({tensor, use.in_tile, bytes});
    }
  }

  plan.placements.resize(plan.tensors.size());
  const auto place = [&](Region region) { return place_in_region(requests[region], region, plan); };
  place(Region::kTile);
  place(Region::kTilePart);
  for (const MemoryRequest& request : requests[Region::kTile]) {
    const int64_t end = plan.placements[request.tensor].offset + request.bytes;
    if (max_tile_bytes != 0 && end > max_tile_bytes) request_arena(request.tensor, /*is_kept=*/false);
  }
  plan.fixed_bytes = place(Region::kFixed);
  plan.bytes_per_sample = place(Region::kPerSample);
}

}  // namespace lazuli
