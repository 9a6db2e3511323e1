#include "lazuli/compiler/passes/query_blocks.h"

#include "lazuli/base/host_memory.h"
#include "lazuli/ops/shape/concat.h"

namespace lazuli {
namespace {

/// This many rows repay a matmul's packing of the keys.
constexpr int64_t kBlockQueries = 64;
/// Each block has kernels of its own, so their number is limited.
constexpr int64_t kMaxBlocks = 32;
/// Without a causal mask blocks save no arithmetic, and fewer scores than this fit in cache anyway.
constexpr int64_t kCachedScores = int64_t{256} * 256;

}  // namespace

int64_t query_block_size(const CompileMode& mode, int64_t queries, int64_t keys, bool causal) {
  if (!mode.optimize || !mode.limits.tiles || queries < 2 * kBlockQueries) return queries;
  if (!causal && queries * keys <= kCachedScores) return queries;
  return round_up(divide_up(queries, kMaxBlocks), kBlockQueries);
}

TensorRef block_of(const TensorRef& x, int axis, int64_t start, int64_t stop) {
  if (!x.valid() || x.shape().rank() < -axis) return x;
  const int64_t size = x.shape()[axis];
  return size == 1 || size == stop - start ? x : slice(x, axis, start, stop);
}

}  // namespace lazuli
