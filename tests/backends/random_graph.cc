// Every tensor in the pool is batched, and has rank 2 or 3. Random numbers are drawn in statements of their own,
// because the order in which arguments are evaluated depends on the compiler.
#include "lazuli/tests/backends/random_graph.h"

#include <cmath>

#include "lazuli/device/tensor/shape_rules.h"

namespace lazuli::testing {

RandomGraph::RandomGraph(uint64_t seed)
    : random_(seed, "graph"), batch_(pick<int64_t>({0, 1, 2, 7, 13, 33, 130, 600})) {
  const Shape first = {kBatch, width()};
  pool_.push_back(feed(first, random_floats(first.at_batch(batch_), seed)));
  pool_.push_back(dense(pool_[0], width()));
  for (int64_t steps = 3 + random_.below(10); steps > 0; --steps) {
    auto x = pick<TensorRef>({pool_.end() - 2, pool_.end()});
    if (x.shape().elements() > 1200) x = slice(flat(x), 1, 0, 1100);
    const auto step = pick<TensorRef (RandomGraph::*)(const TensorRef&)>(
        {&RandomGraph::elementwise, &RandomGraph::elementwise, &RandomGraph::rearranged, &RandomGraph::indexed,
         &RandomGraph::multiplied, &RandomGraph::folded});
    pool_.push_back((this->*step)(x));
  }
  const TensorRef logits = flat(pool_.back());
  const TensorRef other = flat(pick(pool_));
  graph_.set_loss(softmax_cross_entropy(logits, indices({kBatch}, last_size(logits.shape()))) +
                  mean(square(other), {1}));
  graph_.add_output("last", pool_.back());
  graph_.add_output("some", pick(pool_));
}

int64_t RandomGraph::width() {
  const bool wide = batch_ < 100 && random_.below(8) == 0;
  return wide ? pick<int64_t>({260, 1030}) : pick<int64_t>({1, 2, 3, 4, 6, 8, 15, 16, 17, 32, 48, 66});
}

TensorRef RandomGraph::feed(const Shape& shape, const Array& values) {
  const std::string name = "input" + std::to_string(data_.size());
  data_[name] = values;
  return graph_.input(name, shape, values.dtype());
}

TensorRef RandomGraph::indices(const Shape& shape, int64_t limit) {
  return feed(shape, random_indices(shape.at_batch(batch_), random_.bits(), limit));
}

TensorRef RandomGraph::parameter(const Shape& shape, double bound) {
  return graph_.parameter("p" + std::to_string(graph_.parameters().size()),
                          random_floats(shape, random_.bits(), -bound, bound));
}

TensorRef RandomGraph::flat(const TensorRef& x) {
  return x.shape().rank() == 2 ? x : reshape(x, {kBatch, x.shape().elements()});
}

TensorRef RandomGraph::dense(const TensorRef& x, int64_t outputs) {
  const int64_t inputs = last_size(x.shape());
  const double bound = 1.5 / std::sqrt(inputs);
  const bool turned = random_.below(4) == 0;
  const TensorRef weight =
      turned ? transpose(parameter({outputs, inputs}, bound), {1, 0}) : parameter({inputs, outputs}, bound);
  return matmul(x, weight) + parameter({outputs});
}

TensorRef RandomGraph::elementwise(const TensorRef& x) {
  using Function = TensorRef (*)(const Arg&);
  Sizes sizes = x.shape().at_batch(1).sizes();
  for (int64_t& size : sizes) size = pick<int64_t>({1, size});
  TensorRef other = parameter(Shape(sizes));
  if (const TensorRef known = pick(pool_); known.shape() == x.shape()) other = other * known;
  switch (random_.below(5)) {
    case 0:
      return pick<Function>({neg, abs, sigmoid, tanh, gelu, silu, relu, crelu, screlu})(x + other);
    case 1:
      return pick<Function>({log, sqrt})(square(x) + 0.5) * other;
    case 2:
      return maximum(x, other) - minimum(x, 0.25);
    case 3:
      return exp(clamp(x, -2, 1)) / (1 + square(other));
    default:
      return abs_power_error(tanh(x), other, pick<double>({1, 2, 2.6}));
  }
}

TensorRef RandomGraph::rearranged(const TensorRef& x) {
  const Shape shape = x.shape();
  const int axis = static_cast<int>(1 + random_.below(shape.rank() - 1));
  const int64_t start = random_.below(shape[axis]);
  const auto part = pick<int64_t>({2, 3, 4});
  switch (random_.below(5)) {
    case 0:
      return slice(x, axis, start, start + 1 + random_.below(shape[axis] - start));
    case 1:
      return concat({tanh(x), slice(x, axis, start, shape[axis]), x}, axis);
    case 2:
      return repeat(x, axis, part);
    case 3:
      return pairwise_mul(concat({flat(x), dense(flat(x), shape.elements() % 2 + 2 * part)}, 1));
    default:
      if (shape.rank() == 3) return transpose(x, {0, 2, 1});
      return shape[1] % part == 0 ? reshape(x, {kBatch, part, shape[1] / part}) : reshape(x, {kBatch, shape[1], 1});
  }
}

TensorRef RandomGraph::indexed(const TensorRef& x) {
  const TensorRef rows = flat(x);
  const int64_t size = rows.shape()[1];
  const auto count = pick<int64_t>({1, 3, 20});
  const Shape slots = {kBatch, count};
  const int64_t choice = random_.below(4);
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

TensorRef RandomGraph::multiplied(const TensorRef& x) {
  const Shape shape = x.shape();
  const int64_t choice = shape.rank() == 3 && shape[1] < 70 ? random_.below(3) : 0;
  if (choice == 1) return matmul(tanh(x), transpose(x, {0, 2, 1})) / static_cast<double>(shape[2]);
  if (choice == 2) return matmul(parameter({pick<int64_t>({1, 5, 18}), shape[1]}, 1 / std::sqrt(shape[1])), x);
  return dense(x, shape.rank() == 3 && shape[1] > 20 ? 3 : width());
}

TensorRef RandomGraph::folded(const TensorRef& x) {
  std::vector<int64_t> axes = {random_.below(x.shape().rank())};
  if (x.shape().rank() == 3 && random_.below(2) == 0) axes.push_back((axes[0] + 1) % 3);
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
      return x * tanh(max(x + feed(x.shape(), random_floats(x.shape().at_batch(batch_), random_.bits())), axes, true));
  }
}

}  // namespace lazuli::testing
