#include "lazuli/compiler/passes/decompose_attention.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "lazuli/compiler/passes/query_blocks.h"
#include "lazuli/compiler/rewrite/graph_rewriter.h"
#include "lazuli/device/tensor/shape_rules.h"
#include "lazuli/ops/nn/attention_operation.h"
#include "lazuli/ops/nn/hidden_values.h"
#include "lazuli/ops/ops.h"
#include "lazuli/ops/shape/positions.h"

namespace lazuli {
namespace {

/// The tensors of one attention, or of one block of its queries. The last three are not valid where they do not apply.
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

  /// Those for the queries [start, stop), with only the keys that those can see.
  AttentionTensors block(int64_t start, int64_t stop) const {
    const int64_t visible_keys = is_causal() ? std::min(stop, keys()) : keys();
    return {.q = block_of(q, -2, start, stop),
            .k = block_of(k, -2, 0, visible_keys),
            .v = block_of(v, -2, 0, visible_keys),
            .mask = block_of(block_of(mask, -2, start, stop), -1, 0, visible_keys),
            .last_keys = block_of(last_keys, -2, start, stop),
            .finite_v = block_of(finite_v, -2, 0, visible_keys)};
  }
};

TensorRef with_last_axes_swapped(const TensorRef& x) {
  std::vector<int64_t> axes(x.shape().rank());
  std::iota(axes.begin(), axes.end(), 0);
  if (x.valid()) std::swap(axes[axes.size() - 2], axes.back());
  return transpose(x, axes);
}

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

TensorRef attend_in_blocks(const AttentionTensors& whole, const CompileMode& mode) {
  const int64_t queries = whole.queries();
  const int64_t block_size = query_block_size(mode, queries, whole.keys(), whole.is_causal());
  if (block_size == queries) return attend(whole);

  std::vector<TensorRef> blocks;
  for (int64_t start = 0; start < queries; start += block_size) {
    blocks.push_back(attend(whole.block(start, std::min(start + block_size, queries))));
  }
  return concat(blocks, -2);
}

TensorRef decomposed_attention(const TensorRef& node, bool is_differentiated, const CompileMode& mode) {
  const bool causal = operation_as<Attention>(node)->causal();
  const std::vector<TensorRef> inputs = inputs_of(node);
  AttentionTensors whole = {inputs[0], inputs[1], inputs[2], inputs.size() > 3 ? inputs[3] : TensorRef()};
  if (causal) {
    // Taking all queries as one block drops the keys that come after the last of them.
    whole.last_keys = positions(whole.q.graph(), {whole.queries(), 1});
    whole = whole.block(0, whole.queries());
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
  if (!queries_see_different_keys) return attend_in_blocks(whole, mode);

  whole.finite_v = finite_values(whole.v);
  const TensorRef weighed = attend_in_blocks(whole, mode);
  return with_other_values(weighed, whole.v, mask_varies ? last_key_not_finite(whole.v, hiding) : whole.last_keys);
}

/// What the gradient nodes of a computation may ask of each node. It errs on the side of asking more.
class DerivativeNeeds {
 public:
  explicit DerivativeNeeds(const Computation& source) {
    const GraphData& graph = GraphData::of(source.graph);
    const std::vector<int> uses = source.count_uses();
    orders_.resize(graph.size());
    depends_on_target_.resize(graph.size());

    // A gradient node differentiates its first input, and all that this depends on, once more than it is itself.
    for (int index = graph.size() - 1; index >= 0; --index) {
      const Node& node = graph.nodes[index];
      if (uses[index] == 0) continue;
      for (const int input : node.inputs) orders_[input] = std::max(orders_[input], orders_[index]);
      if (node.kind != NodeKind::kGradient) continue;
      orders_[node.inputs[0]] = std::max(orders_[node.inputs[0]], orders_[index] + 1);
      depends_on_target_[node.inputs[1]] = true;
    }

    for (int index = 0; index < graph.size(); ++index) {
      const Node& node = graph.nodes[index];
      const bool passes_gradients = is_float(node.type.dtype) || is_tuple(node);
      for (const int input : node.inputs) {
        if (passes_gradients && depends_on_target_[input]) depends_on_target_[index] = true;
      }
    }
  }

  /// The highest order of derivative that is taken through `node`.
  int order(int node) const { return orders_[node]; }
  /// Whether `node` is, or depends on, a tensor that a gradient is taken by.
  bool depends_on_target(int node) const { return depends_on_target_[node]; }

 private:
  std::vector<int> orders_;
  std::vector<bool> depends_on_target_;
};

/// Whether the device's kernels serve the attention that is node `index` of `graph`.
bool can_stay_whole(const GraphData& graph, int index, const DerivativeNeeds& needs, const Limits& limits) {
  const Node& node = graph.nodes[index];
  const Attention& attention = *operation_as<Attention>(node);
  if (!limits.takes(attention.forward_kernel(graph.operands(node)))) return false;
  if (needs.order(index) == 0) return true;

  const bool needs_mask_gradient = node.inputs.size() > 3 && needs.depends_on_target(node.inputs[3]);
  return needs.order(index) == 1 && !needs_mask_gradient &&
         limits.takes(attention.backward_kernel(graph.operands(node)));
}

}  // namespace

TensorRef decompose_if_attention(const TensorRef& node, const CompileMode& mode) {
  if (operation_as<Attention>(node) == nullptr) return {};
  return decomposed_attention(node, /*is_differentiated=*/true, mode);
}

absl::StatusOr<Computation> decompose_attention(const Computation& source, const CompileMode& mode) {
  if (!source.contains<Attention>()) return source;

  const DerivativeNeeds needs(source);
  GraphRewriter rewriter(source);
  return rewriter.run([&](const TensorRef& node) {
    const auto* const attention = operation_as<Attention>(node);
    if (attention == nullptr) return TensorRef();

    const int index = rewriter.current_source_node();
    if (!can_stay_whole(GraphData::of(source.graph), index, needs, mode.limits))
      return decomposed_attention(node, needs.order(index) > 0, mode);
    return needs.order(index) == 0 ? TensorRef() : differentiable_attention(inputs_of(node), attention->causal());
  });
}

}  // namespace lazuli
