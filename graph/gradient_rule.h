#pragma once

#include <functional>
#include <vector>

#include "lazuli/graph/graph.h"

namespace lazuli {

/// The argument of a gradient rule: a node's inputs and output, and the gradient that has arrived at that output.
struct Backward {
  std::vector<TensorRef> inputs;
  TensorRef output;
  /// The gradient of the output, with the output's shape.
  TensorRef gradient;
  /// Which input's gradient is wanted. It is an input of floats.
  int which = 0;

  /// For a TupleOperation these two stand in place of `output` and `gradient`, with an entry for each result. The
  /// gradient of a result that the differentiated tensor does not depend on is not valid.
  std::vector<TensorRef> outputs;
  std::vector<TensorRef> gradients;

  const TensorRef& input() const { return inputs[which]; }
};

/// A vector-Jacobian product. It builds the gradient of input `which`, with that input's type and shape, out of
/// operations. It returns TensorRef() if no gradient flows there. It must not hold on to a TensorRef.
using GradientRule = std::function<TensorRef(const Backward& backward)>;

}  // namespace lazuli
