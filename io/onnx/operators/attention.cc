// The operators of transformers, since opset 23.
#include <cmath>

#include "lazuli/io/onnx/operators/operators.h"

namespace lazuli::onnx_import {
namespace {

/// [n, length, heads·depth] as [n, heads, length, depth], unless it has that form.
Value with_heads(In in, const Value& x, const char* attribute) {
  if (x.rank() == 4) return x;
  const int64_t heads = in.integer(attribute);
  if (heads < 1 || x.size(2) % heads != 0) refuse("%d heads do not divide %s", heads, x.shape().to_string());
  return transposed(reshaped(x, {x.size(0), x.size(1), heads, x.size(2) / heads}), {0, 2, 1, 3});
}

/// The reverse, if the first input had no axis of heads.
Value in_form_of_input(In in, const Value& y) {
  if (in[0].rank() == 4) return y;
  return reshaped(transposed(y, {0, 2, 1, 3}), {y.size(0), y.size(2), y.size(1) * y.size(3)});
}

/// Each head of keys or values, once for each head of queries in its group.
Value for_each_head(const Value& x, int64_t heads) {
  if (x.size(1) == 0 || heads % x.size(1) != 0)
    refuse("%d heads of keys do not divide %d of queries", x.size(1), heads);
  const Value groups = expanded(reshaped(x, with_axis(x.shape(), 2, 1)), {heads / x.size(1), 1, 1});
  return reshaped(groups, with_size(x.shape(), 1, heads));
}

Value masked_scores(In in, Value scores, int64_t past) {
  const Value hidden = in.scalar(-INFINITY);
  const auto bias_of = [&](const Value& is_seen) { return selected(is_seen, in.scalar(0), hidden); };
  if (in.has(3)) {
    // Only bools say what is seen. Numbers of any other type are added.
    const Value bias = in[3].type() == Type::kBool ? bias_of(in[3]) : cast_to(in[3], scores.type());
    Sizes missing(bias.rank(), 0);
    if (bias.size(-1) > 1) missing.back() = std::max<int64_t>(scores.size(3) - bias.size(-1), 0);
    scores = binary(Opcode::kAdd, scores, padded(bias, Sizes(bias.rank(), 0), missing, hidden));
  }
  const Value keys = arange(in.graph, scores.size(3));
  Value offset = scalar_value(in.graph, Type::kInt64, static_cast<double>(past));
  if (in.has(6)) {
    const Value lengths = reshaped(in[6], {in[6].size(0), 1, 1, 1});
    scores = binary(Opcode::kAdd, scores, bias_of(binary(Opcode::kLess, keys, lengths)));
    offset = binary(Opcode::kSub, lengths, scores.size(2));
  }
  if (!in.flag("is_causal")) return scores;
  const Value last_keys = binary(Opcode::kAdd, along_axis(arange(in.graph, scores.size(2)), 0, 2), offset);
  return binary(Opcode::kAdd, scores, bias_of(binary(Opcode::kLessEqual, keys, last_keys)));
}

Outputs dot_product_attention(In in) {
  const Value q = with_heads(in, in[0], "q_num_heads");
  const auto with_past = [&](size_t now, size_t past) {
    const Value x = with_heads(in, in[now], "kv_num_heads");
    return in.has(past) ? concatenated({{in[past], x}}, 2) : x;
  };
  const Value k = with_past(1, 4);
  const Value v = with_past(2, 5);
  TensorRef scores = matmul(q.tensor(), transposed(for_each_head(k, q.size(1)), {0, 1, 3, 2}).tensor()) *
                     in.number("scale", 1 / std::sqrt(q.size(3)));
  if (const double cap = in.number("softcap", 0); cap > 0) scores = cap * tanh(scores / cap);
  const Value masked = masked_scores(in, scores, in.has(4) ? in[4].size(2) : 0);
  const Value weights = cast_to(softmax(in_precision(in, "softmax_precision", masked).tensor()), v.type());
  const Value y = matmul(weights.tensor(), for_each_head(v, q.size(1)).tensor());
  return std::vector{in_form_of_input(in, cast_to(y, q.type())), k, v};
}

Outputs rotary_embedding(In in) {
  const Value x = with_heads(in, in[0], "num_heads");
  const int64_t given = in.integer("rotary_embedding_dim", 0);
  const int64_t half = (given == 0 ? x.size(3) : given) / 2;
  if (half < 1 || 2 * half > x.size(3)) refuse("it cannot rotate %d of %d elements", given, x.size(3));
  const auto factors = [&](size_t input) {
    const Value all = in.has(3) ? gathered(in[input], in[3], 0) : in[input];
    if (all.size(2) < half) refuse("%s has too few angles", in[input].shape().to_string());
    return reshaped(sliced(all, 2, 0, half), {all.size(0), 1, all.size(1), half}).tensor();
  };
  const bool interleaves = in.flag("interleaved");
  const TensorRef a = sliced(x, 3, 0, half, interleaves ? 2 : 1).tensor();
  const TensorRef b = sliced(x, 3, interleaves ? 1 : half, half, interleaves ? 2 : 1).tensor();
  const TensorRef cosine = factors(1);
  const TensorRef sine = factors(2);
  const int pair_axis = interleaves ? 4 : 3;
  const Shape one = with_axis(a.shape(), pair_axis, 1);
  const Value pairs = concat({reshape(a * cosine - b * sine, one), reshape(a * sine + b * cosine, one)}, pair_axis);
  const Value rotated = reshaped(pairs, with_size(x.shape(), 3, 2 * half));
  return in_form_of_input(in, concatenated({{rotated, sliced(x, 3, 2 * half, x.size(3) - 2 * half)}}, 3));
}

// "qk_matmul_output_mode" concerns only the fourth output, which is refused.
constexpr auto kAttention = std::to_array<Operator>({
    {"Attention", dot_product_attention,
     "is_causal kv_num_heads left_window_size=-1 q_num_heads qk_matmul_output_mode right_window_size=-1 scale softcap "
     "softmax_precision=1|10|11|16"},
    {"RotaryEmbedding", rotary_embedding, "interleaved num_heads rotary_embedding_dim"},
});

}  // namespace

std::span<const Operator> attention_operators() { return kAttention; }

}  // namespace lazuli::onnx_import
