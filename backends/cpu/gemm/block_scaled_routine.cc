// KernelKind::kBlockScaledMatmul. The weights need no packed copy, so those of a mapped file are used where they lie.
#include "lazuli/backends/cpu/gemm/block_scaled_routine.h"

#include <algorithm>

#include "lazuli/base/host_memory.h"

namespace lazuli::cpu {
namespace {

class BlockScaledRoutine final : public Routine {
 public:
  BlockScaledRoutine(const Kernel& kernel, const Primitives& simd)
      : simd_(simd), columns_(kernel.extents[kColumns]), blocks_(kernel.extents[kBlocks]) {}

  double cycles_per_point() const override { return 1 / static_cast<double>(simd_.lanes); }
  /// With fewer rows than this, the time goes into reading the weights.
  int64_t least_points() const override { return 4 * columns_ * blocks_ * kScaledBlock; }

  /// Workers that share out the rows each read all weights.
  std::optional<Grain> grain(int axis) const override {
    return axis == kRows ? std::optional(Grain{.least = 40}) : std::nullopt;
  }

  void run(const Call& call) const override {
    // All rows pass over one part of the weights while it is in the second-level cache.
    constexpr int64_t kCachedBytes = 128 << 10;
    const int64_t depth = blocks_ * kScaledBlock;
    const int64_t part = round_up(divide_up(kCachedBytes, depth), kMaxLanes);
    for (int64_t column = 0; column < call.extents[kColumns]; column += part) {
      simd_.multiply_block_scaled({.a = call.cursors[0].floats(),
                                   .weights = call.cursors[1].as<int8_t>() + column * depth,
                                   .scales = call.cursors[2].floats() + column * blocks_,
                                   .out = call.cursors[3].floats() + column,
                                   .out_row_stride = columns_,
                                   .rows = call.extents[kRows],
                                   .columns = std::min(part, call.extents[kColumns] - column),
                                   .blocks = blocks_,
                                   .accumulate = call.cursors[3].accumulate});
    }
  }

 private:
  enum Axis : uint8_t { kRows, kColumns, kBlocks };

  const Primitives& simd_;
  int64_t columns_;
  int64_t blocks_;
};

}  // namespace

std::unique_ptr<Routine> make_block_scaled_routine(const Kernel& kernel, const Primitives& simd) {
  return std::make_unique<BlockScaledRoutine>(kernel, simd);
}

}  // namespace lazuli::cpu
