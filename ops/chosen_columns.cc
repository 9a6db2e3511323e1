#include "lazuli/ops/chosen_columns.h"

#include <optional>

#include "lazuli/base/format.h"
#include "lazuli/device/tensor/shape_rules.h"
#include "lazuli/graph/basic_operations.h"
#include "lazuli/ops/biased_product.h"
#include "lazuli/ops/elementwise/formulas.h"
#include "lazuli/ops/ops.h"
#include "lazuli/ops/sparse/sparse_kernels.h"

namespace lazuli {
namespace {

/// On the CPU, a sampled product takes about three times a dense one's time for each multiplication. The rest is margin
/// for transposing the weights.
constexpr int64_t kSamplingCost = 8;
/// Shorter dot products are mostly overhead.
constexpr int64_t kLeastDepth = 64;

struct AffineLayer {
  TensorRef input;
  TensorRef weights;
  TensorRef bias;  ///< Not valid if there is none.

  TensorRef product_at(const TensorRef& columns) const {
    return sampled_product(columns, transpose(weights, {1, 0}), input);
  }
};

std::optional<AffineLayer> layer_worth_sampling(const Rewrite& in) {
  const Shape shape = in[0].shape();
  if (!shape.batched() || in.node.type.shape[1] * kSamplingCost > shape[1]) return std::nullopt;
  const std::optional<BiasedProduct> found = private_layer_behind(in.context, in[0]);
  if (!found || !is_operation(GraphData::node_behind(found->product), "matmul")) return std::nullopt;
  const AffineLayer layer = {GraphData::input_of(found->product, 0), GraphData::input_of(found->product, 1),
                             found->bias};
  return layer.weights.shape()[0] >= kLeastDepth ? std::optional(layer) : std::nullopt;
}

/// [batch, run]: the columns of each sample's bucket, or -1.
TensorRef columns_of_buckets(const TensorRef& index, int64_t buckets, int64_t run) {
  const auto formula = [=](const Point& point) {
    const Scalar& bucket = point[0];
    const Scalar is_valid = both(0 <= bucket, bucket < static_cast<double>(buckets));
    return where(is_valid, bucket * static_cast<double>(run) + point[1], -1);
  };
  return add_detached("BucketColumns", formatted("buckets=%d, run=%d", buckets, run), DType::kI32,
                      {reshape(index, {kBatch, 1}), positions(index.graph(), {run})}, formula);
}

}  // namespace

TensorRef take_from_layer(double fill, const Rewrite& take) {
  const std::optional<AffineLayer> layer = layer_worth_sampling(take);
  if (!layer) return {};
  const TensorRef& columns = take[1];
  TensorRef values = layer->product_at(columns);
  if (layer->bias.valid())
    values = values + reshape(embedding(columns, reshape(layer->bias, {take[0].shape()[1], 1})), columns.shape());
  return where(columns < 0, fill, values);
}

TensorRef select_from_layer(int64_t buckets, const Rewrite& select) {
  const std::optional<AffineLayer> layer = layer_worth_sampling(select);
  const int64_t columns = last_size(select[0].shape());
  if (!layer || columns > INT32_MAX) return {};
  // Selecting from the bias is what checks the index, so there always is one.
  const TensorRef bias =
      layer->bias.valid() ? layer->bias : add_constant(*GraphData::of(select[0]), 0, {select[0].dtype(), {columns}});
  const TensorRef offsets = lazuli::select(bias, select[1], buckets);
  return offsets + layer->product_at(columns_of_buckets(select[1], buckets, columns / buckets));
}

}  // namespace lazuli
