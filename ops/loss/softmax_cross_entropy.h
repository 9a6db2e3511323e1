#pragma once

#include "lazuli/device/kernel/formula_operation.h"
#include "lazuli/graph/graph.h"

namespace lazuli {

/// The cross-entropy of softmax(logits) along the last axis, which it removes. `target` is either i32 labels, without
/// that axis, where -1 gives 0; or float weights of the logits' shape, which need not sum to 1.
TensorRef softmax_cross_entropy(const Arg& logits, const Arg& target);

/// Inputs: logits, target.
class SoftmaxCrossEntropy final : public FormulaOperation {
 public:
  SoftmaxCrossEntropy() : FormulaOperation("SoftmaxCrossEntropy", Attributes(), 2, -1) {}
  absl::StatusOr<TensorType> result_type(Operands inputs) const override;
  void emit(Recorder& recorder, Operands inputs, const Operand& output) const override;
  Scalar formula(const Point& point) const override;
};

/// Inputs: logits, target, and the loss's gradient. Gives the gradient of the logits if `which` is 0, else that of a
/// target of floats.
class SoftmaxCrossEntropyBackward final : public FormulaOperation {
 public:
  explicit SoftmaxCrossEntropyBackward(int which = 0);
  absl::StatusOr<TensorType> result_type(Operands inputs) const override;
  void emit(Recorder& recorder, Operands inputs, const Operand& output) const override;
  Scalar formula(const Point& point) const override;

 private:
  int which_;
};

}  // namespace lazuli
