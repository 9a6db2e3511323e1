#include "lazuli/ops/loss/softmax_cross_entropy.h"

#include "lazuli/base/status.h"
#include "lazuli/device/kernel/recorder.h"
#include "lazuli/device/tensor/shape_rules.h"
#include "lazuli/graph/graph_data.h"
#include "lazuli/ops/elementwise/formula_gradient.h"
#include "lazuli/ops/reduction/softmax_row.h"

namespace lazuli {
namespace {

void check_labels(Recorder& recorder, Operands inputs) {
  if (inputs[1].type.dtype == DType::kI32) recorder.check_indices(inputs[1], last_size(inputs[0].shape()));
}

/// The log-probability to multiply `weight` by. It is replaced by 0 where it is -inf and the weight is 0, since that
/// product would be NaN.
Scalar guarded_log_probability(const SoftmaxRow& row, Scalar weight) {
  const Scalar log_probability = row.log_probability();
  return where(both(equal(weight, 0), equal(log_probability, kMinusInfinity)), 0, log_probability);
}

}  // namespace

absl::StatusOr<TensorType> SoftmaxCrossEntropy::result_type(Operands inputs) const {
  LZ_RETURN_IF_ERROR(expect_count(inputs, 2));
  const bool has_labels = inputs[1].type.dtype == DType::kI32;
  LZ_RETURN_IF_ERROR(expect_floats(inputs.first(has_labels ? 1 : 2)));

  const Shape& logits = inputs[0].shape();
  if (logits.rank() == 0 || logits == Shape{kBatch})
    return invalid("the logits %s have no axis of classes", logits.to_string());

  const Shape rows = without_axis(logits, logits.rank() - 1);
  const char* const role = has_labels ? "i32 labels" : "a target of floats";
  LZ_RETURN_IF_ERROR(expect_shape(role, inputs[1], has_labels ? rows : logits));
  return TensorType{inputs[0].type.dtype, rows};
}

void SoftmaxCrossEntropy::emit(Recorder& recorder, Operands inputs, const Operand& output) const {
  check_labels(recorder, inputs);
  FormulaOperation::emit(recorder, inputs, output);
}

Scalar SoftmaxCrossEntropy::formula(const Point& point) const {
  const SoftmaxRow row(point[0]);
  const Scalar target = point[1];

  // With float weights, the loss is -sum(target * log p).
  if (is_float(target.dtype())) return 0 - row_sum(target * guarded_log_probability(row, target));

  // With a label, it is -log p[label]. A row sum over a one-hot mask picks the label's logit.
  const Scalar logit_of_label = row_sum(where(equal(point.column, target), point[0], 0));
  return where(target < 0, 0, log(row.total) - (logit_of_label - row.shift));
}

SoftmaxCrossEntropyBackward::SoftmaxCrossEntropyBackward(int which)
    : FormulaOperation("SoftmaxCrossEntropyBackward", Attributes{{"input", which}}, 3, -1), which_(which) {}

absl::StatusOr<TensorType> SoftmaxCrossEntropyBackward::result_type(Operands inputs) const {
  LZ_RETURN_IF_ERROR(expect_count(inputs, 3));
  LZ_RETURN_IF_ERROR(
      expect(inputs, {kAnyFloat, which_ == 0 ? std::optional(inputs[1].type.dtype) : kAnyFloat, kAnyFloat}));
  static const SoftmaxCrossEntropy forward;  // This may run within a step, which must not allocate.
  LZ_ASSIGN_OR_RETURN(const TensorType loss, forward.result_type(inputs.first(2)));
  LZ_RETURN_IF_ERROR(expect_shape("the gradient", inputs[2], loss.shape));
  return inputs[0].type;
}

void SoftmaxCrossEntropyBackward::emit(Recorder& recorder, Operands inputs, const Operand& output) const {
  check_labels(recorder, inputs);
  FormulaOperation::emit(recorder, inputs, output);
}

Scalar SoftmaxCrossEntropyBackward::formula(const Point& point) const {
  const SoftmaxRow row(point[0]);
  const Scalar target = point[1];
  const Scalar g = point[2];

  // The gradient of a float target is -g * log p.
  if (which_ != 0) return -g * guarded_log_probability(row, target);

  // With float weights, the gradient of the logits is g * (p * sum(target) - target).
  if (is_float(target.dtype())) return where(row.is_empty, 0, row.probability(g * row_sum(target)) - g * target);

  // With a label, it is g * (p - one_hot(label)). It is 0 if the label is absent or all logits are -inf.
  const Scalar is_skipped = where(row.is_empty, 1, target < 0);
  return where(is_skipped, 0, row.probability(g) - where(equal(point.column, target), g, 0));
}

TensorRef softmax_cross_entropy(const Arg& logits, const Arg& target) {
  const auto gradient = [](const Backward& backward) {
    return add_builtin_formula(std::make_shared<SoftmaxCrossEntropyBackward>(backward.which),
                               {backward.inputs[0], backward.inputs[1], backward.gradient});
  };
  return add_indexed(1, {"softmax_cross_entropy", {}, std::make_shared<SoftmaxCrossEntropy>(), gradient},
                     {logits, target});
}

}  // namespace lazuli
