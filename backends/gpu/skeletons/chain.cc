// A chain of kernels as one pass. A group takes a tile of a few slices through all of them, and then its next tile. The
// tensors that only the chain uses stay in the group's own memory.
//
// Each kernel has its ordinary skeleton, which sees the tile as the whole batch. The group does the work of that
// skeleton's groups one after another. A sum over the batch goes to a copy for each group, and a further pass adds the
// copies up.
#include <algorithm>
#include <vector>

#include "lazuli/backends/gpu/codegen/status_layout.h"
#include "lazuli/backends/gpu/skeletons/skeletons.h"
#include "lazuli/backends/gpu/skeletons/team_sum.h"
#include "lazuli/base/format.h"

namespace lazuli::gpu {
namespace {

constexpr const char* kChain = R"(
const idx chain_group = group, slices = $SLICES;
$CLEAR_SUMS
BARRIER();
for (idx first_slice = group * $TILE; first_slice < slices; first_slice += $GROUPS * $TILE) {
  const idx batch = lesser($TILE, slices - first_slice);
  $KERNELS
  BARRIER();
}
)";

constexpr const char* kClearSum = "for (idx i = thread; i < $ELEMENTS; i += GROUP_SIZE) $COPY[i] = 0;\n";

/// A tile has about this many elements of its largest tensor for each thread.
constexpr int64_t kElementsOfThread = 8;
/// With copies of sums, there are as many groups for each compute unit as it can be expected to hold at once.
constexpr int64_t kResidentGroups = 4;
constexpr int64_t kMaxTilesOfSum = 256;

/// The bytes of a tensor's slice in the group's memory, which for any other tensor are none.
struct SliceRange {
  int tensor;
  int64_t begin = 0;
  int64_t end = 0;

  bool overlaps(const SliceRange& other) const {
    return tensor == other.tensor || (begin < other.end && other.begin < end);
  }
};

SliceRange range_of(const lz_kernel& kernel, int number) {
  const lz_tensor& tensor = kernel.tensors[number];
  if (tensor.place != LZ_IN_CHAIN) return {number};
  return {number, tensor.offset, tensor.offset + tensor.elements / kernel.slices * lz_size_of(tensor.dtype)};
}

/// Says where a barrier has to stand between the kernels.
class Hazards {
 public:
  /// Whether the kernel has to wait for those since the last barrier.
  bool add(const LoopNest& nest) {
    std::vector<Access> own;
    for (int view = 0; view < nest.view_count(); ++view) {
      if (nest.views[view].tensor != LZ_POSITIONS)
        own.push_back({range_of(*nest.kernel, nest.views[view].tensor), view >= nest.output()});
    }
    const bool waits = std::ranges::find_first_of(own, pending_, [](const Access& a, const Access& b) {
                         return (a.writes || b.writes) && a.range.overlaps(b.range);
                       }) != own.end();
    if (waits) pending_.clear();
    pending_.insert(pending_.end(), own.begin(), own.end());
    return waits;
  }

 private:
  struct Access {
    SliceRange range;
    bool writes;
  };

  std::vector<Access> pending_;
};

struct TileSize {
  int64_t slices;
  int64_t shared_bytes;
};

TileSize choose_tile(std::span<const LoopNest> nests, const Geometry& geometry) {
  int64_t largest = 1;
  int64_t slice_bytes = 0;
  for (const LoopNest& nest : nests) {
    for (int view = 0; view < nest.view_count(); ++view) {
      const int number = nest.views[view].tensor;
      if (number == LZ_POSITIONS || nest.kernel->tensors[number].batched == 0) continue;
      largest = std::max(largest, nest.count(nest.axes_where([&](int axis) { return nest.moves(view, axis); })).factor);
      slice_bytes = std::max(slice_bytes, range_of(*nest.kernel, number).end);
    }
  }
  const int64_t wanted = std::min(kElementsOfThread * geometry.group_size / largest, geometry.group_size);
  const auto slices = static_cast<int64_t>(std::bit_floor<uint64_t>(
      std::max<int64_t>(1, std::min(wanted, kMaxChainBytes / std::max<int64_t>(slice_bytes, 1)))));
  return {slices, slices * slice_bytes};
}

bool sums_over_batch(const LoopNest& nest) {
  return nest.output() < nest.view_count() && !nest.moves(nest.output(), 0);
}

}  // namespace

Routine chain_routine(std::span<const lz_kernel* const> kernels, Context& context,
                      Routine (*routine_of)(const KernelText&)) {
  const Count slices = {kernels[0]->slices, /*batched=*/true};
  std::vector<LoopNest> whole_nests;
  for (const lz_kernel* const kernel : kernels) whole_nests.emplace_back(*kernel);
  std::vector<LoopNest> nests = whole_nests;
  for (LoopNest& nest : nests) nest.extents[0] /= slices.factor;

  const TileSize tile = choose_tile(nests, context.geometry);
  const bool has_sums = std::ranges::any_of(nests, sums_over_batch);
  const auto groups = [=, resident = kResidentGroups * context.geometry.compute_units](int64_t batch) {
    const int64_t tiles = divide_up(slices(batch), tile.slices);
    if (!has_sums) return std::min(tiles, kMaxCheckGroups);
    // An empty batch has a group too, which clears the sums.
    return std::clamp<int64_t>(std::min(tiles, std::max(resident, tiles / kMaxTilesOfSum)), 1, kMaxCheckGroups);
  };

  Routine routine(1);
  std::vector<BytesPerBatch> moved = {bytes_moved_by(whole_nests)};
  std::string clearing;
  std::string statements;
  Hazards hazards;
  for (const LoopNest& nest : nests) {
    KernelText text(nest, context, tile.slices);
    if (sums_over_batch(nest)) {
      const PartialSums copies = PartialSums::of_tensor(text, nest.output(), groups);
      const std::string elements = text.size(nest.kernel->tensors[nest.views[nest.output()].tensor].elements);
      const std::string copy = formatted("(%s + chain_group * %s)", copies.array(), elements);
      clearing += fill(kClearSum, {{"$ELEMENTS", elements}, {"$COPY", copy}});
      text.redirect_output(copy);
      routine.push_back(copies.combining_pass(/*round=*/1));
      moved.insert(moved.end(), 2, copies.bytes());  // They are both read and written.
    }

    const Pass pass = routine_of(text)[0];
    if (hazards.add(nest)) statements += "BARRIER();\n";
    statements += formatted("UNROLL(1) for (idx group = 0; group < %s; ++group) %s",
                            text.size(pass.groups(tile.slices)), pass.body);
  }

  routine[0] = {.body = fill(kChain, {{"$SLICES", slices.text()},
                                      {"$CLEAR_SUMS", clearing},
                                      {"$TILE", tile.slices},
                                      {"$GROUPS", context.add_setting(groups)},
                                      {"$KERNELS", statements}}),
                .groups = groups,
                .bytes = sum_of(moved),
                .shared_bytes = tile.shared_bytes};
  return routine;
}

}  // namespace lazuli::gpu
