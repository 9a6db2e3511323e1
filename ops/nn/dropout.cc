// Dropout stores no mask and has no generator to advance. Whether an element is dropped follows from a hash of the
//
//   dropped = the top 24 bits of mix(hash(key, node, sample) ^ hash(position in the sample)) < p * 2²⁴
//
// The two hashes are tensors of their own, with one value for each sample and one for each position. So only the short
// mix is computed for every element.
// run's key, the node and the element's position, which the backward pass computes again:
#include "lazuli/ops/nn/dropout.h"

#include <cmath>

#include "lazuli/base/status.h"
#include "lazuli/device/tensor/shape_rules.h"
#include "lazuli/graph/basic_operations.h"
#include "lazuli/ops/elementwise/formula_gradient.h"
#include "lazuli/ops/elementwise/formulas.h"
#include "lazuli/ops/nn/composites.h"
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

/// Returns a hash for each sample of a tensor of `shape`, with size 1 on the other axes. `key` is the graph's
/// random_key(), and `stream` tells this node from other dropout nodes.
TensorRef sample_hashes(const TensorRef& key, int32_t stream, const Shape& shape) {
  const bool batched = shape.batched();
  const Shape one_per_sample = batched ? with_size(Shape(Sizes(shape.rank(), 1)), 0, kBatch) : Shape();
  const TensorRef samples = positions(key.graph(), one_per_sample);

  const auto key_word = [&](int64_t which) { return reshape(slice(key, 0, which, which + 1), {}); };
  const TensorRef step_hash = key_word(0);
  const TensorRef first_sample = key_word(1);

  // Samples are numbered from `first_sample`, so their hashes do not depend on how a batch is cut into parts.
  const auto formula = [=](const Point& point) {
    const Scalar node_hash = hashed(hashed(point[0]) + stream);
    return hashed(batched ? node_hash + point[1] + point[2] : node_hash);
  };
  return add_detached("SampleHashes", {{"stream", stream}}, DType::kI32, {step_hash, first_sample, samples}, formula);
}

/// Applies dropout to `x`. `samples` is the result of sample_hashes().
TensorRef drop(const TensorRef& x, double p, const TensorRef& samples) {
  const Shape shape = x.shape();
  const TensorRef element_numbers = positions(x.graph(), shape.at_batch(1));
  const TensorRef elements = add_detached("ElementHashes", {}, DType::kI32, {element_numbers},
                                          [](const Point& point) { return hashed(point[0] + 1); });

  const double keep_scale = p < 1 ? 1 / (1 - p) : 0;
  const auto formula = make_formula("Dropout", {{"p", p}}, 3, x.dtype(), [p, keep_scale](const Point& point) {
    const Scalar random_24_bits = mix_high_bits(point[1] ^ point[2]) >> 8;
    const Scalar is_dropped = random_24_bits < std::round(p * 0x1p24);
    return where(is_dropped, 0, point[0] * keep_scale);
  });
  return add_elementwise({.primitive = formula, .gradient = formula_gradient(formula)}, {x, samples, elements});
}

}  // namespace

absl::StatusOr<TensorType> Dropout::result_type(Operands inputs) const {
  LZ_RETURN_IF_ERROR(expect(inputs, {kAnyFloat}));
  if (p_ >= 0 && p_ <= 1) return inputs[0].type;
  return invalid("p must be 0 to 1, not %g", p_);
}

TensorRef Dropout::decompose(const Decomposition& node) const {
  const TensorRef& x = node[0];
  if (!node.training || p_ == 0) return x;
  return drop(x, p_, sample_hashes(random_key(*GraphData::of(x)), stream_, x.shape()));
}

TensorRef dropout(const Arg& x, double p) {
  const int32_t stream = GraphData::of(x.tensor().graph()).random_streams++;
  return add_composite("dropout", {{"p", p}}, std::make_shared<Dropout>(p, stream), {x});
}

}  // namespace lazuli
