#include "lazuli/compiler/passes/sample_columns.h"

#include "lazuli/compiler/rewrite/operation_patterns.h"
#include "lazuli/device/tensor/shape_rules.h"
#include "lazuli/graph/basic_operations.h"
#include "lazuli/ops/elementwise/formulas.h"
#include "lazuli/ops/linear/grouped_matmul.h"
#include "lazuli/ops/ops.h"
#include "lazuli/ops/shape/positions.h"
#include "lazuli/ops/sparse/sparse_kernels.h"

namespace lazuli {
namespace {

/// On the CPU, an SDDMM takes about three times as long for each multiplication as a dense matmul does. The rest of
/// this factor is a margin for transposing the weights.
constexpr int64_t kSamplingCost = 8;
/// Shorter dot products are mostly overhead.
constexpr int64_t kMinSampledDepth = 64;

/// matmul(input [batch, depth], weights [depth, columns]) + bias [columns].
struct AffineLayer {
  TensorRef input;
  TensorRef weights;
  TensorRef bias;  ///< Not valid if there is none.

  int64_t columns() const { return weights.shape()[1]; }

  bool is_plain() const {
    return input.shape().batched() && (!bias.valid() || bias.shape() == Shape{columns()}) && columns() <= INT32_MAX;
  }

  bool is_worth_sampling(int64_t chosen_columns) const {
    return is_plain() && chosen_columns * kSamplingCost <= columns() && weights.shape()[0] >= kMinSampledDepth;
  }

  /// In training, where batches are large, the samples of each bucket are enough for a dense micro-kernel. A bucket
  /// has to fill most of a vector, unless the alternative is to compute all buckets.
  bool is_worth_grouping(int64_t buckets, const CompileMode& mode) const {
    constexpr int64_t kMaxBuckets = 32;
    const int64_t width = columns() / buckets;
    const int64_t min_width = is_worth_sampling(width) ? 12 : 4;
    const bool is_available = mode.limits.has(KernelKind::kGroupedMatmul) && input.dtype() == DType::kF32;
    return is_available && mode.training && is_plain() && buckets > 1 && buckets <= kMaxBuckets && width >= min_width;
  }

  /// The matmul at `chosen` [batch, k], without the bias.
  TensorRef matmul_at(const TensorRef& chosen) const { return sddmm(chosen, transpose(weights, {1, 0}), input); }
};

TensorRef take_from(const AffineLayer& layer, const TensorRef& chosen, double fill) {
  TensorRef values = layer.matmul_at(chosen);
  if (layer.bias.valid()) {
    const TensorRef bias_table = reshape(layer.bias, {layer.columns(), 1});
    values = values + reshape(embedding(chosen, bias_table), chosen.shape());
  }
  return where(chosen < 0, fill, values);
}

/// [batch, width]: the columns of each sample's bucket, or -1 if it has no valid one.
TensorRef columns_of_buckets(const TensorRef& index, int64_t buckets, int64_t width) {
  const auto column = [=](const Point& point) {
    const Scalar bucket = point[0];
    const Scalar is_valid = both(0 <= bucket, bucket < static_cast<double>(buckets));
    return where(is_valid, bucket * static_cast<double>(width) + point[1], -1);
  };
  return add_detached("BucketColumns", {{"buckets", buckets}, {"width", width}}, DType::kI32,
                      {reshape(index, {kBatch, 1}), positions(index.graph(), {width})}, column);
}

TensorRef select_from(const AffineLayer& layer, const TensorRef& index, int64_t buckets) {
  // Selecting from the bias is what checks the index, so a layer without a bias gets one of zeros.
  const TensorType bias_type = {layer.input.dtype(), {layer.columns()}};
  const TensorRef bias = layer.bias.valid() ? layer.bias : add_constant(*GraphData::of(index), 0, bias_type);
  const TensorRef chosen_bias = select(bias, index, buckets);
  return chosen_bias + layer.matmul_at(columns_of_buckets(index, buckets, layer.columns() / buckets));
}

TensorRef select_by_groups(const AffineLayer& layer, const TensorRef& index, int64_t buckets) {
  const TensorRef product = grouped_matmul(layer.input, layer.weights, index, buckets);
  return layer.bias.valid() ? product + select(layer.bias, index, buckets) : product;
}

}  // namespace

absl::StatusOr<Computation> sample_columns(const Computation& source, const CompileMode& mode) {
  if (!source.contains<Take, Select>()) return source;

  GraphRewriter rewriter(source);
  const m::Variable input;
  const m::Variable weights;
  const m::Variable bias;
  const m::Variable indices;
  const m::Pattern linear = m::used_once(rewriter, m::matmul(input, weights));
  const m::Pattern affine = m::Pattern::any_of({linear, m::used_once(rewriter, m::add(linear, bias))});
  const m::Pattern choice =
      m::Pattern::any_of({m::operation<Take>({affine, indices}), m::operation<Select>({affine, indices})});

  return rewriter.run([&](const TensorRef& node) {
    const std::optional<m::Match> found = choice.match(node);
    if (!found) return TensorRef();
    const AffineLayer layer = {(*found)[input], (*found)[weights], (*found)[bias]};
    const auto* const selection = operation_as<Select>(node);
    if (selection != nullptr && layer.is_worth_grouping(selection->buckets(), mode))
      return select_by_groups(layer, (*found)[indices], selection->buckets());

    if (!layer.is_worth_sampling(/*chosen_columns=*/node.shape()[1])) return TensorRef();

    if (const auto* const taking = operation_as<Take>(node)) return take_from(layer, (*found)[indices], taking->fill());
    return select_from(layer, (*found)[indices], selection->buckets());
  });
}

}  // namespace lazuli
