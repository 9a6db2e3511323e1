#pragma once

#include <string>
#include <vector>

#include "lazuli/base/random.h"
#include "lazuli/tests/random_graphs/random_graph.h"

namespace lazuli::testing {

/// What the generators of random graphs share: the random stream, and tensors with random values.
///
/// A generator draws at most once in a function call's arguments, or in an operator's operands, because the order in
/// which those are evaluated depends on the compiler.
class RandomBuilder {
 protected:
  /// The batch size is one of `batches`. Every fifth seed gives a graph in f64.
  RandomBuilder(uint64_t seed, std::string_view family, const std::vector<int64_t>& batches);

  template <typename T>
  T pick(const std::vector<T>& options) {
    return options[random_.below(std::ssize(options))];
  }
  bool one_in(int64_t count) { return random_.below(count) == 0; }
  /// From `low` to `high`, both included.
  int64_t between(int64_t low, int64_t high) { return low + random_.below(high - low + 1); }

  /// Records that the graph has `feature`, if `condition` holds.
  void note(const std::string& feature, bool condition = true);

  /// An input that is fed `values`. Floats are converted to the graph's type.
  TensorRef feed(const Shape& shape, const Array& values);
  /// An input that is uniform in [-1, 1).
  TensorRef noise(const Shape& shape);
  /// An input of indices below `limit`, some of which are absent.
  TensorRef indices(const Shape& shape, int64_t limit);
  /// Uniform in [center - bound, center + bound).
  TensorRef parameter(const Shape& shape, double bound = 1, double center = 0);
  /// An affine layer on the last axis, whose weights are sometimes stored transposed.
  TensorRef dense(const TensorRef& x, int64_t outputs);

  /// Makes `y` an output, and gives the graph a loss that weighs each element of it differently.
  RandomGraph finish_with(const TensorRef& y);

  Random random_;
  int64_t batch_;
  RandomGraph result_;
};

}  // namespace lazuli::testing
