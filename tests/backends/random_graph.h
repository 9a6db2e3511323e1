#pragma once

#include "lazuli/base/random.h"
#include "lazuli/tests/support/testing.h"

namespace lazuli::testing {

/// A seeded graph with awkward sizes, shared nodes and every kind of kernel, with a loss, outputs and data.
class RandomGraph {
 public:
  explicit RandomGraph(uint64_t seed);

  const Graph& graph() const { return graph_; }
  const Arrays& data() const { return data_; }

 private:
  template <typename T>
  T pick(const std::vector<T>& options) {
    return options[random_.below(std::ssize(options))];
  }
  int64_t width();
  TensorRef feed(const Shape& shape, const Array& values);
  TensorRef indices(const Shape& shape, int64_t limit);
  TensorRef parameter(const Shape& shape, double bound = 1);
  TensorRef flat(const TensorRef& x);
  TensorRef dense(const TensorRef& x, int64_t outputs);

  TensorRef elementwise(const TensorRef& x);
  TensorRef rearranged(const TensorRef& x);
  TensorRef indexed(const TensorRef& x);
  TensorRef multiplied(const TensorRef& x);
  TensorRef folded(const TensorRef& x);

  Random random_;
  int64_t batch_;
  Graph graph_;
  Arrays data_;
  std::vector<TensorRef> pool_;
};

}  // namespace lazuli::testing
