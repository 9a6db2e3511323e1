// Softmax along any axis, the batch included. A row of only -inf gives zeros (-inf for the log) and no gradient.
#pragma once

#include <cstdint>

#include "lazuli/device/formula_operation.h"
#include "lazuli/graph/graph.h"

namespace lazuli {

TensorRef softmax(const Arg& x, int64_t axis = -1);
TensorRef log_softmax(const Arg& x, int64_t axis = -1);

/// Inputs: x.
class Softmax final : public FormulaOperation {
 public:
  explicit Softmax(int64_t axis = -1);
  Scalar formula(const Point& point) const override;
};

/// Inputs: the softmax's output and its gradient. Gives the gradient of x, in time linear in the row.
class SoftmaxBackward final : public FormulaOperation {
 public:
  explicit SoftmaxBackward(int64_t axis = -1);
  Scalar formula(const Point& point) const override;
};

/// Inputs: x.
class LogSoftmax final : public FormulaOperation {
 public:
  explicit LogSoftmax(int64_t axis = -1);
  Scalar formula(const Point& point) const override;
};

/// Inputs: the log-softmax's output and its gradient. Gives the gradient of x.
class LogSoftmaxBackward final : public FormulaOperation {
 public:
  explicit LogSoftmaxBackward(int64_t axis = -1);
  Scalar formula(const Point& point) const override;
};

}  // namespace lazuli
