// Each step adds a tensor to a pool, and computes it from one of the last two there. Every tensor in the pool is
// batched, and has rank 2 or 3.
#include <cmath>

#include "lazuli/tests/random_graphs/random_builder.h"

namespace lazuli::testing {
namespace {

class TensorGraphBuilder : RandomBuilder {
 public:
  explicit TensorGraphBuilder(uint64_t seed) : RandomBuilder(seed, "graph", {0, 1, 2, 7, 13, 33, 130, 600}) {}

  RandomGraph build() {
    using Self = TensorGraphBuilder;
    using Step = TensorRef (Self::*)(const TensorRef&);
    const std::vector<Step> steps = {&Self::elementwise, &Self::elementwise, &Self::rearranged,
                                     &Self::indexed,     &Self::multiplied,  &Self::reduced};

    pool_.push_back(noise({kBatch, width()}));
    pool_.push_back(dense(pool_[0], width()));
    for (int64_t left = between(3, 12); left > 0; --left) {
      auto x = pick<TensorRef>({pool_.end() - 2, pool_.end()});
      if (x.shape().elements() > 1200) x = slice(flat(x), 1, 0, 1100);
      pool_.push_back((this->*pick(steps))(x));
    }

    const TensorRef logits = flat(pool_.back());
    const TensorRef other = flat(pick(pool_));
    const TensorRef labels = indices({kBatch}, logits.shape()[1]);
    result_.graph.set_loss(softmax_cross_entropy(logits, labels) + mean(square(other), {1}));
    result_.graph.add_output("last", pool_.back());
    result_.graph.add_output("some", pick(pool_));
    return result_;
  }

 private:
  static TensorRef flat(const TensorRef& x) {
    return x.shape().rank() == 2 ? x : reshape(x, {kBatch, x.shape().elements()});
  }

  /// Mostly on both sides of the vector widths.
  int64_t width() {
    const bool wide = batch_ < 100 && one_in(8);
    return wide ? pick<int64_t>({260, 1030}) : pick<int64_t>({1, 2, 3, 4, 6, 8, 15, 16, 17, 32, 48, 66});
  }

  TensorRef elementwise(const TensorRef& x) {
    note("elementwise");
    Sizes broadcast_sizes = x.shape().at_batch(1).sizes();
    for (int64_t& size : broadcast_sizes) size = pick<int64_t>({1, size});
    TensorRef other = parameter(Shape(broadcast_sizes));
    if (const TensorRef known = pick(pool_); known.shape() == x.shape()) other = other * known;

    using Function = TensorRef (*)(const Arg&);
    switch (random_.below(6)) {
      case 0:
        return pick<Function>({neg, abs, sigmoid, tanh, gelu, silu, relu, crelu, screlu})(x + other);
      case 1:
        return pick<Function>({log, sqrt})(square(x) + 0.5) * other;
      case 2:
        return maximum(x, other) - minimum(x, 0.25);
      case 3:
        return exp(clamp(x, -2, 1)) / (1 + square(other));
      case 4:
        if (result_.dtype == DType::kF64) return sin(x) * other;
        note("f64 within f32");
        return cast(sin(cast(x, DType::kF64)) * cast(other, DType::kF64), DType::kF32);
      default:
        return abs_power_error(tanh(x), other, pick<double>({1, 2, 2.6}));
    }
  }

  TensorRef rearranged(const TensorRef& x) {
    note("view");
    const Shape shape = x.shape();
    const int axis = static_cast<int>(between(1, shape.rank() - 1));
    const int64_t start = random_.below(shape[axis]);
    const int64_t parts = between(2, 4);
    switch (random_.below(5)) {
      case 0:
        return slice(x, axis, start, between(start + 1, shape[axis]));
      case 1:
        return concat({tanh(x), slice(x, axis, start, shape[axis]), x}, axis);
      case 2:
        return repeat(x, axis, parts);
      case 3:
        return pairwise_mul(concat({flat(x), dense(flat(x), shape.elements() % 2 + 2 * parts)}, 1));
      default:
        if (shape.rank() == 3) return transpose(x, {0, 2, 1});
        if (shape[1] % parts == 0) return reshape(x, {kBatch, parts, shape[1] / parts});
        return reshape(x, {kBatch, shape[1], 1});
    }
  }

  TensorRef indexed(const TensorRef& x) {
    const TensorRef rows = flat(x);
    const int64_t size = rows.shape()[1];
    const auto count = pick<int64_t>({1, 3, 20});
    const Shape slots = {kBatch, count};
    const int64_t choice = random_.below(4);
    note(choice < 2 ? "gather" : "SpMM");
    if (choice == 0) return take(rows, indices(slots, size), 0.5);
    if (choice == 1) {
      const TensorRef index = indices({kBatch}, count);
      const TensorRef chosen = select(dense(rows, count * 4), index, count);
      return chosen + select(parameter({count * 4}), index, count);
    }

    const TensorRef table = parameter({11, size}, 0.3);
    const TensorRef first = rows + sparse_matmul(indices(slots, 11), table);
    const TensorRef values = dense(rows, count);
    return choice == 2 ? first : first + sparse_matmul(indices(slots, 11), table, values);
  }

  TensorRef multiplied(const TensorRef& x) {
    const Shape shape = x.shape();
    const int64_t choice = shape.rank() == 3 && shape[1] < 70 ? random_.below(3) : 0;
    note(choice == 0 ? "matmul" : "batched matmul");
    if (choice == 1) return matmul(tanh(x), transpose(x, {0, 2, 1})) / static_cast<double>(shape[2]);
    if (choice == 2) {
      const auto rows = pick<int64_t>({1, 5, 18});
      return matmul(parameter({rows, shape[1]}, 1 / std::sqrt(shape[1])), x);
    }
    return dense(x, shape.rank() == 3 && shape[1] > 20 ? 3 : width());
  }

  TensorRef reduced(const TensorRef& x) {
    std::vector<int64_t> axes = {random_.below(x.shape().rank())};
    if (x.shape().rank() == 3 && one_in(2)) axes.push_back((axes[0] + 1) % 3);
    note(axes[0] == 0 ? "reduce over the batch" : "reduce");
    switch (random_.below(5)) {
      case 0:
        return softmax(x * 3, axes[0]) + x;
      case 1:
        return log_softmax(x, axes[0]) / 4;
      case 2:
        return x + tanh(sum(x / 50, axes, true));
      case 3:
        return x - mean(square(x), axes, true);
      default:  // The noise breaks ties.
        return x * tanh(max(x + noise(x.shape()), axes, true));
    }
  }

  std::vector<TensorRef> pool_;
};

}  // namespace

RandomGraph random_tensor_graph(uint64_t seed) { return TensorGraphBuilder(seed).build(); }

}  // namespace lazuli::testing
