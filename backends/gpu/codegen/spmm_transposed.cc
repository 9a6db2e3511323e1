// The transposed SpMM, which is the gradient of a sparse table: output[index, :] += value * dense[row, :].
//
// A batch of sparse features names the same few rows of the table over and over. So each group sorts a tile of entries,
// which are pairs of a row and a slot, by their index. Each team then takes a share of the sorted tile, adds up the
// terms of one index after another in registers, and needs only one atomic addition for them all. That avoids
// contention, and keeps a long sum from growing by one small term at a time.
//
// A wide table is cut into panels of columns, and each tile has a group for each panel. setting0 is the size of a tile,
// and setting1 the number of teams that share it.
#include "lazuli/backends/gpu/codegen/kernel_text.h"
#include "lazuli/backends/gpu/codegen/skeletons.h"

namespace lazuli::gpu {
namespace {

/// A key has the index in its upper half, and the entry's place in the tile in its lower. Absent entries sort to the
/// end.
constexpr const char* kSpmmTransposed = R"(
SHARED i64 keys[$MAX_TILE];
const i64 absent = 0x7fffffffffffffff;
const int tile = setting0, teams = setting1;
const i64 first_entry = (i64)((u64)group / $PANELS) * tile;
for (int i = thread; i < tile; i += GROUP_SIZE) {
  const i64 entry = first_entry + i;
  i64 key = absent;
  if (entry < $ENTRIES) {
    $COORDINATES
    $INDEX
    if (present) key = (i64)index << 32 | i;
  }
  keys[i] = key;
}
BARRIER();

// A bitonic sort. Its two loops, over `run` and over `gap`, are written as one.
for (int run = 2, gap = 1; run <= tile; run = gap == 1 ? 2 * run : run, gap = gap == 1 ? run / 2 : gap / 2) {
  for (int pair = thread; pair < tile / 2; pair += GROUP_SIZE) {
    const int low = 2 * pair - (pair & (gap - 1));
    const i64 a = keys[low], b = keys[low + gap];
    if ((a > b) == ((low & run) == 0)) {
      keys[low] = b;
      keys[low + gap] = a;
    }
  }
  BARRIER();
}

const int team = thread / $LANES, share = tile / teams;
const int end = team < teams ? (team + 1) * share : 0;
const i64 first_column = (i64)((u64)group % $PANELS) * ($LANES * $COLUMNS) + thread % $LANES;
for (int i = team * share; i < end && keys[i] != absent;) {
  const int index = keys[i] >> 32;
  $REAL sums[$COLUMNS] = {0.0f};
  for (; i < end && keys[i] >> 32 == index && keys[i] != absent; ++i) {
    const i64 entry = first_entry + (int)keys[i];
    $COORDINATES
    #pragma unroll
    for (int j = 0; j < $COLUMNS; ++j) {
      const i64 c2 = first_column + j * $LANES;
      if (c2 < $WIDTH) sums[j] += $TERM;
    }
  }
  #pragma unroll
  for (int j = 0; j < $COLUMNS; ++j) {
    const i64 c2 = first_column + j * $LANES;
    if (c2 < $WIDTH) atomic_add_$REAL(&$TARGET, sums[j]);
  }
}
)";

/// 16 KiB of keys, half of what OpenCL promises a group.
constexpr int64_t kMaxTile = 2048;
/// A team takes at least this many entries, or there would be little to add up.
constexpr int64_t kMinShare = 128;
constexpr int64_t kMaxColumnsOfThread = 4;

}  // namespace

Routine spmm_transposed_routine(const lz_kernel& kernel, const Geometry& geometry) {
  const KernelText text(kernel);
  const Count entries = text.count({0, 1});
  const int64_t width = kernel.extents[2];

  // A team has at least 32 threads if the table is that wide, so that its memory accesses are coalesced.
  const int64_t min_lanes = power_of_two(width, std::min<int64_t>(32, geometry.group_size));
  const int64_t lanes = std::max(lanes_for(width, geometry), min_lanes);
  const int64_t columns = std::min(divide_up(width, lanes), kMaxColumnsOfThread);
  const int64_t panels = divide_up(width, lanes * columns);

  const auto passes = [=](int64_t batch) {
    const int64_t tile_to_fill_device = entries.at(batch) * panels / geometry.busy_groups();
    const int64_t tile = power_of_two(std::max(tile_to_fill_device, kMinShare), kMaxTile);
    const int64_t teams = std::min(geometry.group_size / lanes, tile / kMinShare);
    return Passes{{divide_up(entries.at(batch), tile) * panels, {tile, teams}}};
  };
  return {
      .body = fill(kSpmmTransposed, {{"$MAX_TILE", kMaxTile},
                                     {"$REAL", type_text(dtype_of(kernel.outputs[0]))},
                                     {"$PANELS", text.size(panels)},
                                     {"$LANES", lanes},
                                     {"$COLUMNS", columns},
                                     {"$WIDTH", text.size(width)},
                                     {"$ENTRIES", entries.text()},
                                     {"$COORDINATES", text.coordinates({0, 1}, "entry")},
                                     {"$INDEX", text.index()},
                                     {"$TERM", text.input(1) + (kernel.input_count > 2 ? " * " + text.input(2) : "")},
                                     {"$TARGET", text.output(0, true)}}),
      .passes = passes,
      .cleared_floats = kernel.outputs[0].accumulate != 0 ? 0 : kernel.index_limit * kernel.index_step};
}

}  // namespace lazuli::gpu
