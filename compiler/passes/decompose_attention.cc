#include "lazuli/compiler/passes/decompose_attention.h"

#include <algorithm>
#include <cmath>

#include "lazuli/compiler/rewrite/derivative_needs.h"
#include "lazuli/compiler/rewrite/graph_rewriter.h"
#include "lazuli/device/tensor/shape_rules.h"
#include "lazuli/ops/nn/attention_operation.h"
#include "lazuli/ops/nn/hidden_values.h"
#include "lazuli/ops/ops.h"
#include "lazuli/ops/shape/matrix_transpose.h"
#include "lazuli/ops/shape/positions.h"

namespace lazuli {
namespace {

/// The tensors of one attention. The last three are not valid where they do not apply.
struct AttentionTensors {
  TensorRef q;
  TensorRef k;
  TensorRef v;
  TensorRef mask;
  /// For causal attention, [queries, 1]: the last key that each query may see.
  TensorRef last_keys;
  /// If queries see different keys: `v`, with zeros for what is not finite.
  TensorRef finite_v;

  int64_t queries() const { return q.shape()[-2]; }
  int64_t keys() const { return k.shape()[-2]; }
  bool is_causal() const { return last_keys.valid(); }

  /// `scores`, with -inf for the keys that come after each query.
  TensorRef without_future(const TensorRef& scores) const {
    return where(positions(q.graph(), {keys()}) <= last_keys, scores, -INFINITY);
  }

  /// Causal attention never sees the keys that come after the last query.
  void drop_keys_after_last_query() {
    if (keys() <= queries()) return;
    if (mask.valid() && last_size(mask.shape()) > 1) mask = slice(mask, -1, 0, queries());
    k = slice(k, -2, 0, queries());
    v = slice(v, -2, 0, queries());
  }
};

/// Keys or values, with zeros for those that `mask` hides from every query. A weight of 0 would not silence a NaN.
TensorRef without_hidden(const TensorRef& rows, TensorRef mask) {
  while (mask.valid() && mask.shape().rank() < 2) mask = reshape(mask, with_axis(mask.shape(), 0, 1));
  const TensorRef most_visible = with_last_axes_swapped(max(mask, {-2}, /*keepdims=*/true));
  return where(equal(most_visible, -INFINITY), 0, rows);
}

/// softmax(q kᵀ / √depth + mask) v.
TensorRef attend(const AttentionTensors& in) {
  TensorRef scores = matmul(in.q, with_last_axes_swapped(in.k)) * (1 / std::sqrt(last_size(in.k.shape())));
  // Adding -inf would not hide a score that is NaN or +inf, but choosing it does.
  if (in.mask.valid()) scores = where(equal(in.mask, -INFINITY), -INFINITY, scores + in.mask);
  if (in.is_causal()) scores = in.without_future(scores);

  const TensorRef weights = softmax(scores);
  return in.finite_v.valid() ? weigh_finite_values(weights, in.finite_v, in.v) : matmul(weights, in.v);
}

TensorRef decomposed_attention(const TensorRef& node, bool is_differentiated) {
  const bool causal = operation_as<Attention>(node)->settings().causal;
  const std::vector<TensorRef> inputs = inputs_of(node);
  AttentionTensors whole = {inputs[0], inputs[1], inputs[2], inputs.size() > 3 ? inputs[3] : TensorRef()};
  if (causal) {
    whole.last_keys = positions(whole.q.graph(), {whole.queries(), 1});
    whole.drop_keys_after_last_query();
  }

  // `hiding` is -inf wherever the mask or causality hides a key. If the mask is the same for all queries, the last
  // query sees every key that it allows, so causality need not be added.
  TensorRef hiding = whole.mask;
  const bool mask_varies = hiding.shape().rank() >= 2 && hiding.shape()[-2] > 1;
  if (causal && mask_varies) hiding = whole.without_future(hiding);
  if (hiding.valid()) {
    // The scores of hidden keys are replaced, so only a gradient could multiply by those keys.
    if (is_differentiated) whole.k = without_hidden(whole.k, hiding);
    whole.v = without_hidden(whole.v, hiding);
  }
  if (!whole.k.valid() || !whole.v.valid()) return {};  // The graph has the error.

  const bool queries_see_different_keys = causal || mask_varies;
  if (!queries_see_different_keys) return attend(whole);

  whole.finite_v = finite_values(whole.v);
  const TensorRef weighed = attend(whole);
  return with_other_values(weighed, whole.v, mask_varies ? last_key_not_finite(whole.v, hiding) : whole.last_keys);
}

}  // namespace

bool has_kernels_for(const Attention& attention, Operands inputs, int order, const Limits& limits) {
  if (order > 1 || !limits.takes(attention.forward_kernel(inputs))) return false;
  return order == 0 || limits.takes(attention.backward_kernel(inputs));
}

TensorRef decompose_if_attention(const TensorRef& node) {
  if (operation_as<Attention>(node) == nullptr) return {};
  return decomposed_attention(node, /*is_differentiated=*/true);
}

absl::StatusOr<Computation> decompose_attention(const Computation& source, const CompileMode& mode) {
  if (!source.contains<Attention>()) return source;

  const DerivativeNeeds needs(source);
  GraphRewriter rewriter(source);
  return rewriter.run([&](const TensorRef& node) {
    const auto* const attention = operation_as<Attention>(node);
    if (attention == nullptr) return TensorRef();

    const int index = rewriter.current_source_node();
    const GraphData& graph = GraphData::of(source.graph);
    const Node& original = graph.nodes[index];
    const int order = needs.order(index);
    const bool needs_mask_gradient =
        order > 0 && original.inputs.size() > 3 && needs.depends_on_target(original.inputs[3]);
    if (needs_mask_gradient || !has_kernels_for(*attention, graph.operands(original), order, mode.limits))
      return decomposed_attention(node, /*is_differentiated=*/order > 0);
    return order == 0 ? TensorRef() : differentiable_attention(inputs_of(node), attention->settings());
  });
}

}  // namespace lazuli
