// Dropout stores no mask and has no generator to advance. Whether an element is dropped follows from a hash of the
// run's key, the node and the element's position, which the backward pass computes again.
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

/// The high bits of the result depend on all of x's. The odd factors are those of MurmurHash3's last step.
Scalar stirred(Scalar x) {
  x = x * static_cast<int32_t>(0x85ebca6b);
  return (x ^ (x >> 13)) * static_cast<int32_t>(0xc2b2ae35);
}

/// All bits of the result depend on all of x's.
Scalar hashed(Scalar x) {
  x = stirred(x ^ (x >> 16));
  return x ^ (x >> 16);
}

/// A hash for each sample of `shape`, with size 1 on the other axes.
TensorRef sample_hashes(const TensorRef& key, int32_t stream, const Shape& shape) {
  const auto word = [&](int64_t which) { return reshape(slice(key, 0, which, which + 1), {}); };
  const Graph graph = key.graph();
  const bool batched = shape.batched();
  const TensorRef samples = positions(graph, batched ? with_size(Shape(Sizes(shape.rank(), 1)), 0, kBatch) : Shape());
  return add_detached("SampleHashes", {{"stream", stream}}, DType::kI32, {word(0), word(1), samples},
                      [=](const Point& point) {
                        const Scalar node = hashed(hashed(point[0]) + stream);
                        return hashed(batched ? node + point[1] + point[2] : node);
                      });
}

TensorRef drop(const TensorRef& x, double p, const TensorRef& samples) {
  const Shape shape = x.shape();
  const TensorRef element_numbers = positions(x.graph(), shape.at_batch(1));
  const TensorRef elements = add_detached("ElementHashes", {}, DType::kI32, {element_numbers},
                                          [](const Point& point) { return hashed(point[0] + 1); });
  const auto formula = make_formula("Dropout", {{"p", p}}, 3, x.dtype(), [p](const Point& point) {
    const Scalar is_dropped = (stirred(point[1] ^ point[2]) >> 8) < std::round(p * 0x1p24);
    return where(is_dropped, 0, point[0] * (p < 1 ? 1 / (1 - p) : 0));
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
