// Elementwise losses. Their two inputs broadcast.
#pragma once

#include "lazuli/device/kernel/formula_operation.h"
#include "lazuli/graph/graph.h"

namespace lazuli {

/// |a - b|^power, for a positive power. Its derivative is 0 where a = b.
TensorRef abs_power_error(const Arg& a, const Arg& b, double power);
/// -target * log(p); 0, with no gradient, where both are 0. From logits, softmax_cross_entropy is more exact.
TensorRef cross_entropy(const Arg& p, const Arg& target);
/// -target * log(sigmoid(logits)) - (1 - target) * log(1 - sigmoid(logits)), without overflow.
TensorRef binary_cross_entropy_with_logits(const Arg& logits, const Arg& target);

/// Inputs: a, b.
class AbsPowerError final : public FormulaOperation {
 public:
  explicit AbsPowerError(double power);
  absl::StatusOr<TensorType> result_type(Operands inputs) const override;
  Scalar formula(const Point& point) const override;

 private:
  double power_;
};

/// Inputs: a, b, and the error's gradient. Gives the gradient of a; with a and b swapped, that of b.
class AbsPowerErrorBackward final : public FormulaOperation {
 public:
  explicit AbsPowerErrorBackward(double power);
  absl::StatusOr<TensorType> result_type(Operands inputs) const override;
  Scalar formula(const Point& point) const override;

 private:
  double power_;
};

/// Inputs: p, target.
class CrossEntropy final : public FormulaOperation {
 public:
  CrossEntropy() : FormulaOperation("CrossEntropy", Attributes(), 2) {}
  Scalar formula(const Point& point) const override;
};

/// Inputs: p, target, and the loss's gradient. Gives the gradient of p if `which` is 0, else that of the target.
class CrossEntropyBackward final : public FormulaOperation {
 public:
  explicit CrossEntropyBackward(int which = 0);
  Scalar formula(const Point& point) const override;

 private:
  int which_;
};

}  // namespace lazuli
