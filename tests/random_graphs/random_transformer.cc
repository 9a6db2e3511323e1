// One or two residual blocks over x [batch, length, heads * depth].
#include <cmath>

#include "lazuli/tests/random_graphs/random_builder.h"

namespace lazuli::testing {
namespace {

class TransformerBuilder : RandomBuilder {
 public:
  explicit TransformerBuilder(uint64_t seed) : RandomBuilder(seed, "transformer", {0, 1, 1, 2, 2, 3, 5}) {}

  RandomGraph build() {
    // The reference takes time in proportion to length², so a long sequence gets a narrow net.
    const bool is_long = (batch_ == 1 || batch_ == 2) && one_in(2);
    length_ = is_long ? pick<int64_t>({128, 131, 200, 259, 262}) : pick<int64_t>({1, 2, 7, 16, 33});
    heads_ = is_long ? between(1, 3 - batch_) : between(1, 3);
    depth_ = is_long ? between(3, 4) : pick<int64_t>({3, 8, 17});
    const int64_t width = heads_ * depth_;

    const TensorRef tokens = indices({kBatch, length_}, 11);
    TensorRef x = embedding(tokens, parameter({11, width}));
    x = x + parameter({length_, width});
    for (int64_t blocks = is_long ? 1 : between(1, 2); blocks > 0; --blocks) {
      x = x + attended(normalized(x));
      if (one_in(2)) x = x + dense(gelu(dense(normalized(x), 2 * width)), width);
    }
    return finish_with(one_in(2) ? normalized(x) : x);
  }

 private:
  TensorRef normalized(const TensorRef& x) {
    constexpr double kEpsilon = 0.01;
    const Shape row = {x.shape()[2]};
    const TensorRef scale = parameter(row, 0.5, /*center=*/1);
    const bool subtracts_mean = one_in(2);

    if (one_in(3)) {
      note("decomposed norm");
      const TensorRef centered = subtracts_mean ? x - mean(x, {-1}, /*keepdims=*/true) : x;
      return centered / sqrt(mean(square(centered), {-1}, /*keepdims=*/true) + kEpsilon) * scale;
    }
    note(subtracts_mean ? "layer_norm" : "rms_norm");
    return subtracts_mean ? layer_norm(x, scale, parameter(row), kEpsilon) : rms_norm(x, scale, kEpsilon);
  }

  /// A projection of x, as [batch, heads, length, depth].
  TensorRef split_heads(const TensorRef& x, int64_t heads, int64_t depth) {
    return transpose(reshape(dense(x, heads * depth), {kBatch, x.shape()[1], heads, depth}), {0, 2, 1, 3});
  }

  /// An input of zeros, in which about a third of the elements are -inf. With few keys, some queries see none.
  TensorRef hiding_mask(const Shape& shape) {
    const Array values = filled(shape.at_batch(batch_), 0);
    for (float& value : values.values()) value = one_in(3) ? -kInf : 0;
    return feed(shape, values);
  }

  /// Not valid if there is to be no mask.
  TensorRef mask_for(int64_t keys) {
    switch (random_.below(5)) {
      case 0:
        note("padding mask");
        return hiding_mask({kBatch, 1, 1, keys});
      case 1:
        note("mask for each query");
        return hiding_mask({length_, keys});
      case 2:
        note("learnt mask");
        return parameter({heads_, length_, keys});
      default:
        return {};
    }
  }

  /// As an exporter writes it.
  TensorRef decomposed_attention(const TensorRef& q, const TensorRef& k, const TensorRef& v, const TensorRef& mask) {
    note("decomposed attention");
    const TensorRef scores = matmul(q, transpose(k, {0, 1, 3, 2})) / std::sqrt(depth_);
    const TensorRef weights = softmax(mask.valid() ? scores + mask : scores);
    return matmul(one_in(2) ? dropout(weights, 0.25) : weights, v);
  }

  TensorRef attended(const TensorRef& x) {
    const bool is_cross = one_in(3);
    const int64_t keys = is_cross ? between(length_ / 2 + 1, length_ + 9) : length_;
    const TensorRef memory = is_cross ? noise({kBatch, keys, 3}) : x;
    const int64_t key_heads = one_in(3) ? 1 : heads_;
    const int64_t value_depth = one_in(3) ? between(1, 5) : depth_;
    note("cross attention", keys != length_);
    note("keys shared by heads", key_heads < heads_);

    const TensorRef q = split_heads(x, heads_, depth_);
    const TensorRef k = split_heads(memory, key_heads, depth_);
    const TensorRef v = split_heads(memory, key_heads, value_depth);
    const TensorRef mask = mask_for(keys);

    // The CPU takes the queries in blocks from 128 on if the attention is causal, and else past 256² scores.
    const bool causal = length_ < 128 ? one_in(2) : length_ < 256;
    note("causal", causal);
    note("causal with a mask", causal && mask.valid());
    note("causal query blocks", causal && length_ >= 128);
    note("query blocks", !causal && length_ * keys > 256 * 256);

    TensorRef y;
    if (!causal && one_in(3)) {
      y = decomposed_attention(q, k, v, mask);
    } else {
      y = mask.valid() ? attention(q, k, v, mask, {.causal = causal}) : attention(q, k, v, {.causal = causal});
    }
    const TensorRef joined = reshape(transpose(y, {0, 2, 1, 3}), {kBatch, length_, heads_ * value_depth});
    return dense(joined, heads_ * depth_);
  }

  int64_t length_ = 0;
  int64_t heads_ = 0;
  int64_t depth_ = 0;
};

}  // namespace

RandomGraph random_transformer(uint64_t seed) { return TransformerBuilder(seed).build(); }

}  // namespace lazuli::testing
