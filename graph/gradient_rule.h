#pragma once

#include <functional>
#include <vector>

#include "lazuli/graph/graph.h"

namespace lazuli {

/// What a gradient rule is asked.
struct Backward {
  std::vector<TensorRef> inputs;
  TensorRef output;
  /// Of the output, with its shape.
  TensorRef gradient;
  /// Which input's gradient is wanted. It is an input of floats.
  int which = 0;

  /// For a TupleOperation these two stand in place of `output` and `gradient`, with an entry for each result. The
  /// gradient of a result that the differentiated tensor does not depend on is not valid.
  std::vector<TensorRef> outputs;
  std::vector<TensorRef> gradients;

  const TensorRef& input() const { return inputs[which]; }
};

/// Builds the input's gradient, with the input's type and shape, out of operations. It returns TensorRef() if none
/// flows there. It must not hold on to a TensorRef.
using GradientRule = std::function<TensorRef(const Backward& backward)>;

}  // namespace lazuli
