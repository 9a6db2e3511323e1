#include "lazuli/backends/cpu/gemm/zero_skipping.h"

#include "lazuli/base/unaligned.h"

namespace lazuli::cpu {
namespace {

/// With fewer vectors, a single row waits for each multiply-add.
constexpr int64_t kMinSkippingVectors = 8;
/// Fewer rows do not repay checking the right matrix, and less depth does not repay the masks.
constexpr int64_t kMinSkippingRows = 16;
constexpr int64_t kMinSkippingDepth = 32;

}  // namespace

bool can_skip_zeros(const Kernel& kernel, const MatmulRoles& roles, int64_t lanes) {
  const Strides strides(kernel);
  const int depth = roles.depth.back();
  const bool runs_along_depth = strides(roles.left, depth) == 1 && typical_extent(kernel, depth) >= 2 * lanes;
  const bool runs_along_rows = roles.rows.size() == 1 && strides(roles.left, roles.rows[0]) == 1;
  return (runs_along_depth || runs_along_rows) && typical_extent(kernel, roles.columns) >= kMinSkippingVectors * lanes;
}

bool should_skip_zeros(const Call& call, const Strides& strides, const MatmulRoles& roles, int64_t lanes) {
  const int64_t rows = call.count_points(roles.rows);
  const int64_t depth = call.count_points(roles.depth);
  if (rows < kMinSkippingRows || depth < kMinSkippingDepth || call.extents[roles.columns] < kMinSkippingVectors * lanes)
    return false;

  // The samples lie on a lattice that covers the matrix evenly.
  constexpr int64_t kSamples = 64;
  constexpr int64_t kLatticeStep = 27;
  // Skipping breaks even at about a quarter of zeros. With AVX-512, whose slices are half as deep, it does at half.
  const int64_t min_zeros = lanes == kMaxLanes ? 2 * kSamples / 3 : kSamples / 3;
  int64_t zeros = 0;
  for (int64_t i = 0; i < kSamples && zeros < min_zeros; ++i) {
    if (zeros == 0 && i == kSamples / 4) return false;
    const int64_t row = i * kLatticeStep % kSamples * rows / kSamples;
    const int64_t step = (i * kLatticeStep * kLatticeStep % kSamples) * depth / kSamples;
    const int64_t offset =
        strides.offset_at(call, roles.left, roles.rows, row) + strides.offset_at(call, roles.left, roles.depth, step);
    zeros += load_unaligned(call.cursors[roles.left].floats() + offset) == 0 ? 1 : 0;
  }
  return zeros >= min_zeros;
}

}  // namespace lazuli::cpu
