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
constexpr int64_t kMaxTileSamples = 256;
/// With fewer samples a matmul is bound by reading its weights. A tile has this many if they fit in kLargeTileBytes.
constexpr int64_t kEnoughSamples = 64;
constexpr int64_t kLargeTileBytes = int64_t{8} << 20;

/// The memory that some kernels read and write.
struct Footprint {
  /// What is the same for any number of samples: the weights, and the sums over the batch.
  int64_t shared_bytes = 0;
  /// The rest is for each sample. This is how far the kernels reach into the region that is being sized.
  int64_t region_bytes = 0;
  /// The batched tensors that outlive the tile.
  int64_t arena_bytes = 0;
  /// The tensors in the other of a tile's two regions.
  int64_t other_tile_bytes = 0;
};

/// For one sample. A step of a loop is given whole sequences, of which it touches one element.
int64_t bytes_touched(const Plan& plan, const Kernel& kernel, const View& view) {
  const TensorType& type = plan.tensors[view.tensor].type;
  if (!plan.is_loop_body || !kernel.has_formula()) return type.bytes();
  int64_t bytes = size_of(type.dtype);
  for (int axis = 0; axis < kernel.rank(); ++axis) bytes *= view.strides[axis] != 0 ? kernel.extents[axis] : 1;
  return std::min(bytes, type.bytes());
}

Footprint measure(const Plan& plan, std::span<const Kernel> kernels, Region region) {
  Footprint footprint;
  std::unordered_set<int> seen;
  for (const Kernel& kernel : kernels) {
    for (const auto* views : {&kernel.inputs, &kernel.outputs}) {
      for (const View& view : *views) {
        if (view.tensor == kPositions || !seen.insert(view.tensor).second) continue;
        const TensorType& type = plan.tensors[view.tensor].type;
        const Placement& placement = plan.placements[view.tensor];
        if (placement.region == region) {
          footprint.region_bytes =
              std::max(footprint.region_bytes, placement.offset + round_up(type.bytes(), kAlignment));
        } else if (placement.region == Region::kTile || placement.region == Region::kTilePart) {
          footprint.other_tile_bytes += type.bytes();
        } else {
          (type.shape.batched() ? footprint.arena_bytes : footprint.shared_bytes) += bytes_touched(plan, kernel, view);
        }
      }
    }
  }
  return footprint;
}

/// A tile should fit the cache. But every tile also reads all the weights and sums. If those are larger than the cache,
/// they evict the tile anyway, and a tile that is as large as they are moves the fewest bytes in all.
int64_t samples_for(int64_t shared_bytes, int64_t bytes_per_sample) {
  const int64_t budget = std::max(kTileBytes, shared_bytes);
  return std::clamp<int64_t>(budget / std::max<int64_t>(1, bytes_per_sample), 1, kMaxTileSamples);
}

/// A grouped matmul divides the tile among its buckets.
int64_t count_enough_samples(const Phase& phase) {
  constexpr int64_t kEnoughForBucket = 16;
  int64_t enough = kEnoughSamples;
  for (const Kernel& kernel : phase.kernels) {
    if (kernel.kind == KernelKind::kGroupedMatmul) enough = std::max(enough, kernel.index_limit * kEnoughForBucket);
  }
  return enough;
}

/// A dense layer has one row for each sample. If it is large, the micro-kernel needs several to keep busy.
int64_t count_least_samples(const Plan& plan, std::span<const Kernel> kernels) {
  constexpr int64_t kMicroKernelRows = 8;
  const auto is_dense_layer = [&](const Kernel& kernel) {
    if (kernel.kind != KernelKind::kMatmul) return false;
    const Shape& result = plan.tensors[kernel.outputs[0].tensor].type.shape;
    const bool has_one_row = result.batched() && kernel.rank() == 3 && kernel.extents[0] == 1;
    return has_one_row && kernel.extents[1] * kernel.extents[2] * int64_t{sizeof(float)} >= kTileBytes;
  };
  return std::ranges::any_of(kernels, is_dense_layer) ? kMicroKernelRows : 1;
}

}  // namespace

TileSizes::TileSizes(const Plan& plan, const Phase& phase) {
  const Footprint whole = measure(plan, phase.kernels, Region::kTile);
  const int64_t bytes_per_sample = std::max<int64_t>(1, whole.region_bytes + whole.arena_bytes);
  tile = {samples_for(whole.shared_bytes, bytes_per_sample), whole.region_bytes};
  tile.max_samples =
      std::max(tile.max_samples, std::min(count_enough_samples(phase), kLargeTileBytes / bytes_per_sample));

  for (const TileRun& run : phase.runs) {
    const Footprint part = measure(plan, phase.kernels_of(run), Region::kTilePart);
    const int64_t samples =
        std::max(count_least_samples(plan, phase.kernels_of(run)),
                 samples_for(part.shared_bytes, part.region_bytes + part.arena_bytes + part.other_tile_bytes));
    parts.push_back({run.in_parts ? std::min(samples, tile.max_samples) : tile.max_samples, part.region_bytes});
  }
  // If the only run goes in parts, a tile that is larger than one of them would gain nothing.
  if (parts.size() == 1 && phase.runs[0].in_parts) tile.max_samples = parts[0].max_samples;

  whole_batch.bytes_per_sample = tile.bytes_per_sample;
  for (const Size& part : parts) {
    whole_batch.bytes_per_sample =
        std::max(whole_batch.bytes_per_sample, tile.bytes_per_sample + part.bytes_per_sample);
  }
  whole_batch.max_samples =
      std::clamp<int64_t>(kLargeTileBytes / std::max<int64_t>(1, whole_batch.bytes_per_sample), 1, kMaxTileSamples);
}

int64_t TileSizes::bytes(int64_t batch) const {
  const auto bytes_of = [batch](const Size& size) { return std::min(batch, size.max_samples) * size.bytes_per_sample; };
  int64_t largest_part = 0;
  for (const Size& part : parts) largest_part = std::max(largest_part, bytes_of(part));
  return bytes_of(tile) + largest_part;
}

}  // namespace lazuli::cpu
