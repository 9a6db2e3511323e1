// The transformer operators of opset 23: Attention and RotaryEmbedding. Their inputs are either [n, heads, length,
// depth], or [n, length, heads * depth] with the number of heads in an attribute.
#include <cmath>

#include "lazuli/io/onnx/operators/operators.h"

namespace lazuli::onnx_import {
namespace {

// The inputs of Attention.
constexpr size_t kQueriesInput = 0;
constexpr size_t kKeysInput = 1;
constexpr size_t kValuesInput = 2;
constexpr size_t kMaskInput = 3;
constexpr size_t kPastKeysInput = 4;
constexpr size_t kPastValuesInput = 5;
constexpr size_t kKeyLengthsInput = 6;

/// Brings x into the form [n, heads, length, depth].
Value split_heads(In in, const Value& x, const char* heads_attribute) {
  if (x.rank() == 4) return x;

  const int64_t heads = in.integer(heads_attribute);
  if (heads < 1 || x.fixed_size(2) % heads != 0) refuse("%d heads do not divide %s", heads, x.shape().to_string());
  const Value by_position = reshaped(x, {x.size(0), x.size(1), heads, x.size(2) / heads});
  return transposed(by_position, {0, 2, 1, 3});
}

/// Brings a result back into the form of the first input.
Value merge_heads(In in, const Value& y) {
  if (in[0].rank() == 4) return y;
  return reshaped(transposed(y, {0, 2, 1, 3}), {y.size(0), y.size(2), y.size(1) * y.size(3)});
}

/// In grouped-query attention, several heads of queries share one head of keys and values. This repeats each head of x
/// for its group, to give `heads` in all.
Value repeat_heads(const Value& x, int64_t heads) {
  if (x.fixed_size(1) == 0 || heads % x.fixed_size(1) != 0)
    refuse("%d heads of keys do not divide %d of queries", x.fixed_size(1), heads);

  const int64_t group_size = heads / x.fixed_size(1);
  const Value groups = expanded(reshaped(x, with_axis(x.shape(), 2, 1)), {group_size, 1, 1});
  return reshaped(groups, with_size(x.shape(), 1, heads));
}

/// Turns bools into an additive mask, which is 0 for a visible key and `hidden` for any other.
Value additive_mask(const Value& is_visible, const Value& hidden) {
  return selected(is_visible, scalar_value(hidden.graph(), hidden.type(), 0), hidden);
}

/// The node's own mask, as an additive one for `scores`. If it covers too few keys, the remaining ones are hidden.
Value explicit_mask(const Value& given, const Value& scores, const Value& hidden) {
  const Value mask = given.type() == Type::kBool ? additive_mask(given, hidden) : cast_to(given, scores.type());

  const Sizes before(mask.rank(), 0);
  Sizes after = before;
  if (mask.size(-1) != 1) after.back() = max(scores.size(3) - mask.size(-1), 0).size();
  return padded(mask, before, after, hidden);
}

/// Applies all of the node's masks to scores of shape [n, heads, queries, keys].
Value masked_scores(In in, Value scores) {
  const Value hidden = in.scalar(-INFINITY);
  const Dim query_count = scores.size(2);
  const Dim key_count = scores.size(3);
  if (in.has(kMaskInput)) scores = binary(Opcode::kAdd, scores, explicit_mask(in[kMaskInput], scores, hidden));

  // Among the keys, the first query stands after those of the cache.
  const Value key_positions = iota(in.graph, key_count);
  const Dim past_length = in.has(kPastKeysInput) ? in[kPastKeysInput].size(2) : 0;
  Value first_query = size_value(in.graph, past_length);

  // If each sample has its own number of keys, the rest is padding, and the queries are the last of the real ones.
  if (in.has(kKeyLengthsInput)) {
    const Value lengths = reshaped(in[kKeyLengthsInput], {in[kKeyLengthsInput].size(0), 1, 1, 1});
    scores = binary(Opcode::kAdd, scores, additive_mask(binary(Opcode::kLess, key_positions, lengths), hidden));
    first_query = lengths - size_value(in.graph, query_count);
  }
  if (!in.flag("is_causal")) return scores;

  const Value query_positions = binary(Opcode::kAdd, along_axis(iota(in.graph, query_count), 0, 2), first_query);
  const Value is_visible = binary(Opcode::kLessEqual, key_positions, query_positions);
  return binary(Opcode::kAdd, scores, additive_mask(is_visible, hidden));
}

/// softmax(scale * q kᵀ + masks) v. The second and third outputs are the keys and values, with the cache in front. The
/// fourth has the scores at one stage.
Outputs translate_attention(In in) {
  const auto with_cache = [&](size_t input, size_t past_input) {
    const Value x = split_heads(in, in[input], "kv_num_heads");
    return in.has(past_input) ? concatenated({{in[past_input], x}}, 2) : x;
  };
  const Value q = split_heads(in, in[kQueriesInput], "q_num_heads");
  const Value k = with_cache(kKeysInput, kPastKeysInput);
  const Value v = with_cache(kValuesInput, kPastValuesInput);
  const int64_t heads = q.fixed_size(1);

  const double scale = in.number("scale", 1 / std::sqrt(q.fixed_size(3)));
  const Value k_transposed = transposed(repeat_heads(k, heads), {0, 1, 3, 2});
  TensorRef scores = numpy_matmul(q, k_transposed).tensor() * scale;
  const TensorRef products = scores;
  if (const double cap = in.number("softcap", 0); cap > 0) scores = cap * tanh(scores / cap);

  const Value logits = in_precision(in, "softmax_precision", masked_scores(in, scores));
  const Value probabilities = cast_to(softmax(logits.tensor()), v.type());
  const Value y = numpy_matmul(probabilities, repeat_heads(v, heads));
  const int64_t stage = in.integer("qk_matmul_output_mode", 0);
  if (in.wants(3) && (stage == 1 || stage == 2))
    refuse("ONNX's releases disagree on what qk_matmul_output_mode=%d gives", stage);
  const Value shown = stage == 0 ? Value(products) : probabilities;
  return std::vector{merge_heads(in, cast_to(y, q.type())), k, v, in.wants(3) ? cast_to(shown, q.type()) : shown};
}

/// Rotates pairs (a, b) of each head's first elements to (a cos - b sin, a sin + b cos). The pairs are neighbours if
/// the node is "interleaved". Otherwise a comes from the first half of the rotated elements, and b from the second.
Outputs translate_rotary_embedding(In in) {
  const Value x = split_heads(in, in[0], "num_heads");
  const int64_t depth = x.fixed_size(3);
  const int64_t requested = in.integer("rotary_embedding_dim", 0);
  const int64_t pairs = (requested == 0 ? depth : requested) / 2;
  if (pairs < 1 || 2 * pairs > depth) refuse("it cannot rotate %d of %d elements", requested, depth);

  const bool is_interleaved = in.flag("interleaved");
  const int64_t step = is_interleaved ? 2 : 1;
  const TensorRef a = sliced(x, 3, 0, pairs, step).tensor();
  const TensorRef b = sliced(x, 3, is_interleaved ? 1 : pairs, pairs, step).tensor();

  // Inputs 1 and 2 hold the cosines and sines. If input 3 gives positions, they are tables to look those up in.
  const auto for_all_heads = [&](size_t input) {
    const Value all = in.has(3) ? gathered(in[input], in[3], 0) : in[input];
    if (all.fixed_size(2) < pairs) refuse("%s has too few angles", in[input].shape().to_string());
    return reshaped(sliced(all, 2, 0, pairs), {all.size(0), 1, all.size(1), pairs}).tensor();
  };
  const TensorRef cosine = for_all_heads(1);
  const TensorRef sine = for_all_heads(2);

  // Stacking on a new axis, after or before that of the pairs, puts each element back where it came from.
  const int stack_axis = is_interleaved ? 4 : 3;
  const Shape stackable = with_axis(a.shape(), stack_axis, 1);
  const TensorRef new_a = reshape(a * cosine - b * sine, stackable);
  const TensorRef new_b = reshape(a * sine + b * cosine, stackable);
  const Value rotated = reshaped(concat({new_a, new_b}, stack_axis), with_size(x.shape(), 3, 2 * pairs));

  const Value unrotated = sliced(x, 3, 2 * pairs, depth - 2 * pairs);
  return merge_heads(in, concatenated({{rotated, unrotated}}, 3));
}

constexpr auto kAttention = std::to_array<Operator>({
    {"Attention", translate_attention,
     "is_causal kv_num_heads left_window_size=-1 q_num_heads qk_matmul_output_mode=0|1|2|3 right_window_size=-1 scale "
     "softcap "
     "softmax_precision=1|10|11|16"},
    {"RotaryEmbedding", translate_rotary_embedding, "interleaved num_heads rotary_embedding_dim"},
});

}  // namespace

std::span<const Operator> attention_operators() { return kAttention; }

}  // namespace lazuli::onnx_import
