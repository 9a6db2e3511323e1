#include "lazuli/backends/cpu/schedule/tile_sizes.h"

#include <algorithm>
#include <span>
#include <unordered_set>

#include "lazuli/base/host_memory.h"

namespace lazuli::cpu {
namespace {

/// Half of a second-level cache.
constexpr int64_t kTileBytes = int64_t{256} << 10;
/// Beyond this a longer tile saves nothing more.
constexpr int64_t kMaxTileRows = 256;
/// A product with fewer rows waits for its weights. A tile has this many if they fit in kLargeTileBytes.
constexpr int64_t kEnoughRows = 64;
constexpr int64_t kLargeTileBytes = int64_t{8} << 20;

/// What some kernels touch.
struct Footprint {
  /// The weights and sums.
  int64_t shared_bytes = 0;
  /// For a sample: how far they reach into the region in question, and the sizes of the tensors outside it.
  int64_t region_bytes = 0;
  int64_t arena_bytes = 0;
  int64_t other_tile_bytes = 0;
};

Footprint measure(const Plan& plan, std::span<const Kernel> kernels, Region region) {
  Footprint footprint;
  std::unordered_set<int> seen;
  for (const Kernel& kernel : kernels) {
    for (const auto* views : {&kernel.inputs, &kernel.outputs}) {
      for (const View& view : *views) {
        if (view.tensor == kPositions || !seen.insert(view.tensor).second) continue;
        const TensorType& type = plan.tensors[view.tensor].type;
        const Placement& place = plan.placements[view.tensor];
        if (place.region == region) {
          footprint.region_bytes = std::max(footprint.region_bytes, place.offset + round_up(type.bytes(), kAlignment));
        } else if (place.region == Region::kTile || place.region == Region::kTilePart) {
          footprint.other_tile_bytes += type.bytes();
        } else {
          (type.shape.batched() ? footprint.arena_bytes : footprint.shared_bytes) += type.bytes();
        }
      }
    }
  }
  return footprint;
}

/// A tile should fit the cache. But each streams through all the weights and sums, so where those are larger, a tile as
/// large as they are moves fewer bytes.
int64_t rows_for(int64_t shared_bytes, int64_t bytes_per_sample) {
  return std::clamp<int64_t>(std::max(kTileBytes, shared_bytes) / std::max<int64_t>(1, bytes_per_sample), 1,
                             kMaxTileRows);
}

}  // namespace

TileSizes::TileSizes(const Plan& plan, const Phase& phase) {
  const Footprint whole = measure(plan, phase.kernels, Region::kTile);
  const int64_t bytes_per_sample = std::max<int64_t>(1, whole.region_bytes + whole.arena_bytes);
  tile = {rows_for(whole.shared_bytes, bytes_per_sample), whole.region_bytes};
  tile.most_rows = std::max(tile.most_rows, std::min(kEnoughRows, kLargeTileBytes / bytes_per_sample));
  for (const TileRun& run : phase.runs) {
    const Footprint part = measure(plan, phase.kernels_of(run), Region::kTilePart);
    const int64_t rows = rows_for(part.shared_bytes, part.region_bytes + part.arena_bytes + part.other_tile_bytes);
    parts.push_back({run.in_parts ? std::min(rows, tile.most_rows) : tile.most_rows, part.region_bytes});
  }
  if (parts.size() == 1 && phase.runs[0].in_parts) tile.most_rows = parts[0].most_rows;
  uncut.bytes_per_sample = tile.bytes_per_sample;
  for (const Size& part : parts) {
    uncut.bytes_per_sample = std::max(uncut.bytes_per_sample, tile.bytes_per_sample + part.bytes_per_sample);
  }
  uncut.most_rows =
      std::clamp<int64_t>(kLargeTileBytes / std::max<int64_t>(1, uncut.bytes_per_sample), 1, kMaxTileRows);
}

int64_t TileSizes::bytes(int64_t batch) const {
  const auto bytes_of = [batch](const Size& size) { return std::min(batch, size.most_rows) * size.bytes_per_sample; };
  int64_t largest_part = 0;
  for (const Size& part : parts) largest_part = std::max(largest_part, bytes_of(part));
  return bytes_of(tile) + largest_part;
}

}  // namespace lazuli::cpu
