#include "lazuli/ops/nn/attention.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "lazuli/base/status.h"
#include "lazuli/device/tensor/shape_rules.h"
#include "lazuli/graph/rewrite.h"
#include "lazuli/ops/elementwise/formulas.h"
#include "lazuli/ops/nn/hidden_values.h"
#include "lazuli/ops/nn/query_blocks.h"
#include "lazuli/ops/ops.h"

namespace lazuli {
namespace {

absl::StatusOr<TensorType> attention_type(Operands inputs) {
  LZ_RETURN_IF_ERROR(expect_floats(inputs));
  const Shape& q = inputs[0].shape();
  const Shape& k = inputs[1].shape();
  const Shape& v = inputs[2].shape();
  const auto refuse = [&](const char* reason) {
    return invalid("q %s, k %s and v %s: %s", q.to_string(), k.to_string(), v.to_string(), reason);
  };
  for (const Shape& each : {q, k, v}) {
    if (each.rank() < (each.batched() ? 3 : 2)) return refuse("each needs a length and a depth, beside the batch");
  }
  const int64_t keys = k[k.rank() - 2];
  if (last_size(q) != last_size(k)) return refuse("q and k differ in depth");
  if (keys != v[v.rank() - 2]) return refuse("k and v differ in length");
  const auto leading = [](const Shape& x) { return with_size(with_size(x, x.rank() - 2, 1), x.rank() - 1, 1); };
  const absl::StatusOr<Shape> scores = broadcast(with_size(q, q.rank() - 1, keys), leading(k));
  const absl::StatusOr<Shape> all = scores.ok() ? broadcast(*scores, leading(v)) : scores;
  if (!all.ok()) return refuse("the leading axes do not broadcast with the batch first");
  if (inputs.size() > 3 && broadcast(*scores, inputs[3].shape()).value_or(Shape()) != *scores) {
    return invalid("the mask %s does not broadcast to the scores %s", inputs[3].shape().to_string(),
                   scores->to_string());
  }
  return TensorType{inputs[0].type.dtype, with_size(*all, all->rank() - 1, last_size(v))};
}

TensorRef with_last_axes_swapped(const TensorRef& x) {
  std::vector<int64_t> axes(x.shape().rank());
  std::iota(axes.begin(), axes.end(), 0);
  if (x.valid()) std::swap(axes[axes.size() - 2], axes.back());
  return transpose(x, axes);
}

/// Keys or values, with zeros for those that `mask` hides from every query: a weight of 0 would not silence a NaN.
TensorRef without_hidden(const TensorRef& rows, TensorRef mask) {
  while (mask.valid() && mask.shape().rank() < 2) mask = reshape(mask, with_axis(mask.shape(), 0, 1));
  return where(equal(with_last_axes_swapped(max(mask, {-2}, /*keepdims=*/true)), -INFINITY), 0, rows);
}

TensorRef attend(const AttentionOperands& in) {
  const Shape k = in.k.shape();
  TensorRef scores = matmul(in.q, with_last_axes_swapped(in.k)) * (1 / std::sqrt(last_size(k)));
  // Choosing, unlike adding, hides a score that is NaN or +inf too.
  if (in.mask.valid()) scores = where(equal(in.mask, -INFINITY), -INFINITY, scores + in.mask);
  if (in.last_keys.valid())
    scores = where(positions(scores.graph(), {k[k.rank() - 2]}) <= in.last_keys, scores, -INFINITY);
  const TensorRef weights = softmax(scores);
  return in.finite_v.valid() ? weigh_finite_values(weights, in.finite_v, in.v) : matmul(weights, in.v);
}

/// Causal attention without the keys behind the last query, and with those before each query as its only ones.
AttentionOperands made_causal(AttentionOperands all) {
  const auto length_of = [](const TensorRef& x) { return x.shape()[-2]; };
  const int64_t seen = std::min(length_of(all.q), length_of(all.k));
  all.k = part_of(all.k, 2, 0, seen);
  all.v = part_of(all.v, 2, 0, seen);
  all.mask = part_of(all.mask, 1, 0, seen);
  all.last_keys = positions(all.q.graph(), {length_of(all.q), 1});
  return all;
}

TensorRef rewrite_attention(bool causal, const Rewrite& in) {
  AttentionOperands whole = {in[0], in[1], in[2], in.inputs.size() > 3 ? in[3] : TensorRef()};
  if (causal) whole = made_causal(whole);

  // All that is hidden, by either means. Beside a mask that is the same for all queries, causality hides no more keys
  // from all of them.
  TensorRef hiding = whole.mask;
  const bool mask_varies = hiding.shape().rank() >= 2 && hiding.shape()[-2] > 1;
  if (causal && mask_varies) {
    hiding = where(positions(hiding.graph(), {whole.k.shape()[-2]}) <= whole.last_keys, hiding, -INFINITY);
  }
  if (hiding.valid()) {
    whole.k = without_hidden(whole.k, hiding);
    whole.v = without_hidden(whole.v, hiding);
  }
  if (!whole.k.valid() || !whole.v.valid()) return {};
  if (causal || mask_varies) whole.finite_v = finite_values(whole.v);

  const TensorRef in_blocks = attend_in_blocks(in.context.mode(), whole, attend);
  TensorRef weighed = in_blocks.valid() ? in_blocks : attend(whole);
  if (!whole.finite_v.valid()) return weighed;
  return with_other_values(weighed, whole.v, mask_varies ? last_key_not_finite(whole.v, hiding) : whole.last_keys);
}

TensorRef add_attention(absl::Span<const Arg> inputs, const AttentionOptions& options) {
  return add_composite("attention", {{"causal", options.causal}}, inputs, attention_type,
                       std::bind_front(rewrite_attention, options.causal));
}

}  // namespace

TensorRef attention(const Arg& q, const Arg& k, const Arg& v, const AttentionOptions& options) {
  return add_attention({q, k, v}, options);
}

TensorRef attention(const Arg& q, const Arg& k, const Arg& v, const Arg& mask, const AttentionOptions& options) {
  return add_attention({q, k, v, mask}, options);
}

}  // namespace lazuli
