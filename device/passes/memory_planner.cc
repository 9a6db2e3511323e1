// Tensors are placed in order of birth, each in the tightest gap that the dead have left.
#include <algorithm>
#include <iterator>
#include <limits>
#include <map>
#include <set>
#include <utility>

#include "lazuli/base/host_memory.h"
#include "lazuli/device/passes/passes.h"

namespace lazuli {
namespace {

constexpr int kForever = std::numeric_limits<int>::max();

/// A span of kernels, counted through all phases.
struct Lifetime {
  int birth = kForever;
  int death = -1;

  void include(int first, int last) {
    birth = std::min(birth, first);
    death = std::max(death, last);
  }
};

struct Request {
  int tensor;
  Lifetime lifetime;
  int64_t bytes;
};

class Gaps {
 public:
  int64_t end() const { return end_; }

  int64_t take(int64_t bytes) {
    if (const auto fit = by_size_.lower_bound({bytes, 0}); fit != by_size_.end()) {
      const auto [size, offset] = *fit;
      remove(offset);
      if (size > bytes) insert(offset + bytes, size - bytes);
      return offset;
    }
    const int64_t offset = absorb_before(end_);
    end_ = offset + bytes;
    return offset;
  }

  void give_back(int64_t offset, int64_t bytes) {
    int64_t stop = offset + bytes;
    if (by_offset_.contains(stop)) stop += remove(stop);
    const int64_t start = absorb_before(offset);
    insert(start, stop - start);
  }

 private:
  void insert(int64_t offset, int64_t bytes) {
    by_offset_[offset] = bytes;
    by_size_.emplace(bytes, offset);
  }

  int64_t remove(int64_t offset) {
    const int64_t bytes = by_offset_.extract(offset).mapped();
    by_size_.erase({bytes, offset});
    return bytes;
  }

  /// Removes the gap that ends at `offset` and returns its start; `offset` if there is none.
  int64_t absorb_before(int64_t offset) {
    const auto after = by_offset_.lower_bound(offset);
    if (after == by_offset_.begin()) return offset;
    const auto [start, bytes] = *std::prev(after);
    return start + bytes == offset ? offset - remove(start) : offset;
  }

  int64_t end_ = 0;
  std::map<int64_t, int64_t> by_offset_;
  std::set<std::pair<int64_t, int64_t>> by_size_;
};

/// Places the requests in `region` and returns its size.
int64_t place(std::vector<Request>& requests, Region region, Plan& plan) {
  std::ranges::sort(requests, {},
                    [](const Request& request) { return std::pair(request.lifetime.birth, request.tensor); });
  Gaps gaps;
  std::multimap<int, const Request*> alive;  // By death.
  for (const Request& request : requests) {
    while (!alive.empty() && alive.begin()->first < request.lifetime.birth) {
      const Request& dead = *alive.extract(alive.begin()).mapped();
      gaps.give_back(plan.placements[dead.tensor].offset, dead.bytes);
    }
    plan.placements[request.tensor] = {region, gaps.take(request.bytes)};
    alive.emplace(request.lifetime.death, &request);
  }
  return gaps.end();
}

/// While a tiled phase runs, its tiles are at all of its kernels at once. So are the parts of a tile in a run.
struct Uses {
  Lifetime within_part;
  Lifetime within_tile;
  Lifetime across_tiles;
  /// The only tiled phase that uses the tensor, and the only run in parts, if there is one.
  const Phase* phase = nullptr;
  const TileRun* run = nullptr;

  bool is_used() const { return within_part.death >= 0; }
};

std::vector<Uses> find_uses(const Plan& plan) {
  std::vector<Uses> uses(plan.tensors.size());
  int start = 0;
  for (const Phase& phase : plan.phases) {
    const auto count = static_cast<int>(phase.kernels.size());
    const TileRun* run = phase.runs.data();
    for (int now = start; const Kernel& kernel : phase.kernels) {
      if (phase.tiled && now == start + run->end) ++run;
      const bool in_parts = phase.tiled && run->in_parts;
      for (const auto* views : {&kernel.inputs, &kernel.outputs}) {
        for (const View& view : *views) {
          if (view.tensor == kPositions) continue;
          Uses& use = uses[view.tensor];
          use.phase = phase.tiled && (!use.is_used() || use.phase == &phase) ? &phase : nullptr;
          use.run = in_parts && (!use.is_used() || use.run == run) ? run : nullptr;
          use.within_part.include(now, now);
          use.within_tile.include(in_parts ? start + run->begin : now, in_parts ? start + run->end - 1 : now);
          use.across_tiles.include(phase.tiled ? start : now, phase.tiled ? start + count - 1 : now);
        }
      }
      ++now;
    }
    start += count;
  }
  return uses;
}

}  // namespace

void plan_memory(Plan& plan, bool reuse) {
  const std::vector<Uses> uses = find_uses(plan);
  std::vector<Request> fixed;
  std::vector<Request> per_sample;
  std::vector<Request> tile;
  std::vector<Request> part;
  for (int tensor = 0; tensor < std::ssize(plan.tensors); ++tensor) {
    const TensorInfo& info = plan.tensors[tensor];
    const Uses& use = uses[tensor];
    if (info.role == TensorRole::kExternal || !use.is_used()) continue;
    const bool kept = !reuse || info.role == TensorRole::kResult;
    const bool batched = info.type.shape.batched();
    const int64_t bytes = round_up(info.type.bytes(), kAlignment);
    if (!kept && batched && use.run != nullptr) {
      part.push_back({tensor, use.within_part, bytes});
    } else if (!kept && batched && use.phase != nullptr) {
      tile.push_back({tensor, use.within_tile, bytes});
    } else {
      const Lifetime lifetime = {use.across_tiles.birth, kept ? kForever : use.across_tiles.death};
      (batched ? per_sample : fixed).push_back({tensor, lifetime, bytes});
    }
  }
  plan.placements.resize(plan.tensors.size());
  plan.fixed_bytes = place(fixed, Region::kFixed, plan);
  plan.bytes_per_sample = place(per_sample, Region::kPerSample, plan);
  place(tile, Region::kTile, plan);
  place(part, Region::kTilePart, plan);
}

}  // namespace lazuli
