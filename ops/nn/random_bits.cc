#include "lazuli/ops/nn/random_bits.h"

#include "lazuli/device/tensor/shape_rules.h"
#include "lazuli/graph/basic_operations.h"
#include "lazuli/ops/elementwise/formulas.h"
#include "lazuli/ops/shape/concat.h"
#include "lazuli/ops/shape/positions.h"
#include "lazuli/ops/shape/reshape.h"

namespace lazuli {
namespace {

/// The middle of MurmurHash3's finaliser. The high bits of the result depend on all bits of x.
Scalar mix_high_bits(Scalar x) {
  x = x * static_cast<int32_t>(0x85ebca6b);
  return (x ^ (x >> 13)) * static_cast<int32_t>(0xc2b2ae35);
}

/// The whole finaliser, fmix32. All bits of the result depend on all bits of x.
Scalar hashed(Scalar x) {
  x = mix_high_bits(x ^ (x >> 16));
  return x ^ (x >> 16);
}

/// A hash for each sample of `like`, with size 1 on the other axes.
TensorRef sample_hashes(const TensorRef& like, int32_t stream) {
  GraphData& graph = *GraphData::of(like);
  const TensorRef key = random_key(graph);
  const Shape shape = like.shape();
  const bool batched = shape.batched();
  const Shape one_per_sample = batched ? with_size(Shape(Sizes(shape.rank(), 1)), 0, kBatch) : Shape();
  const TensorRef samples = positions(key.graph(), one_per_sample);

  const auto key_word = [&](int64_t which) { return reshape(slice(key, 0, which, which + 1), {}); };
  TensorRef step_hash = key_word(0);
  const TensorRef first_sample = key_word(1);
  for (const int loop : Node(GraphData::node_behind(like)).loops) {
    step_hash = add_detached("LoopHash", {}, DType::kI32, {step_hash, graph.ref(loop)},
                             [](const Point& point) { return hashed(point[0]) + point[1]; });
  }

  // Samples are numbered from `first_sample`, so their hashes do not depend on how a batch is cut into parts.
  const auto formula = [=](const Point& point) {
    const Scalar node_hash = hashed(hashed(point[0]) + stream);
    return hashed(batched ? node_hash + point[1] + point[2] : node_hash);
  };
  return add_detached("SampleHashes", {{"stream", stream}}, DType::kI32, {step_hash, first_sample, samples}, formula);
}

}  // namespace

RandomHashes random_hashes(const TensorRef& like, int32_t stream) {
  const TensorRef samples = sample_hashes(like, stream);
  const TensorRef numbers = positions(like.graph(), like.shape().at_batch(1));
  return {samples, add_detached("ElementHashes", {}, DType::kI32, {numbers},
                                [](const Point& point) { return hashed(point[0] + 1); })};
}

Scalar random_24_bits(Scalar sample_hash, Scalar element_hash) {
  return mix_high_bits(sample_hash ^ element_hash) >> 8;
}

}  // namespace lazuli
