#include "lazuli/ops/nn/query_blocks.h"

#include <algorithm>
#include <vector>

#include "lazuli/base/host_memory.h"
#include "lazuli/device/tensor/shape_rules.h"
#include "lazuli/ops/shape/concat.h"

namespace lazuli {
namespace {

/// Enough rows for a product to repay packing the keys.
constexpr int64_t kBlockQueries = 64;
/// Each block has kernels of its own.
constexpr int64_t kMaxBlocks = 32;
/// Without a causal mask blocks save no arithmetic, and fewer scores than this fit in cache anyway.
constexpr int64_t kCachedScores = int64_t{256} * 256;

}  // namespace

int64_t query_block_size(const CompileMode& mode, int64_t queries, int64_t keys, bool causal) {
  if (!mode.optimize || !mode.works_from_caches || queries < 2 * kBlockQueries) return queries;
  if (!causal && queries * keys <= kCachedScores) return queries;
  return round_up(divide_up(queries, kMaxBlocks), kBlockQueries);
}

TensorRef part_of(const TensorRef& x, int from_back, int64_t start, int64_t stop) {
  if (!x.valid() || x.shape().rank() < from_back) return x;
  const int64_t size = x.shape()[x.shape().rank() - from_back];
  return size == 1 || size == stop - start ? x : slice(x, -from_back, start, stop);
}

TensorRef attend_in_blocks(const CompileMode& mode, const AttentionOperands& whole,
                           absl::FunctionRef<TensorRef(const AttentionOperands&)> attend) {
  const auto length_of = [](const TensorRef& x) { return x.shape()[x.shape().rank() - 2]; };
  const int64_t queries = length_of(whole.q);
  const int64_t keys = length_of(whole.k);
  const bool causal = whole.last_keys.valid();
  const int64_t size = query_block_size(mode, queries, keys, causal);
  if (size == queries) return {};

  std::vector<TensorRef> blocks;
  for (int64_t start = 0; start < queries; start += size) {
    const int64_t stop = std::min(start + size, queries);
    const int64_t seen = causal ? std::min(stop, keys) : keys;
    blocks.push_back(attend({part_of(whole.q, 2, start, stop), part_of(whole.k, 2, 0, seen),
                             part_of(whole.v, 2, 0, seen), part_of(part_of(whole.mask, 2, start, stop), 1, 0, seen),
                             part_of(whole.last_keys, 2, start, stop), part_of(whole.finite_v, 2, 0, seen)}));
  }
  return concat(blocks, -2);
}

}  // namespace lazuli
