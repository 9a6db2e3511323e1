// Softmax, LogSoftmax and Hardmax, and the classification losses.
#include <numeric>

#include "lazuli/io/onnx/operators/operators.h"
#include "lazuli/ops/loss/mean_over_labels.h"

namespace lazuli::onnx_import {
namespace {

// In ONNX, a row that is all -inf gives NaN.
TensorRef onnx_softmax(const Value& x, int axis) { return softmax(x.tensor(), axis, EmptyRow::kNan); }
TensorRef onnx_log_softmax(const Value& x, int axis) { return log_softmax(x.tensor(), axis, EmptyRow::kNan); }

/// 1 at the first maximum along `axis`, and 0 elsewhere.
TensorRef onnx_hardmax(const Value& x, int axis) {
  const Value positions = along_axis(iota(x.graph(), x.size(axis)), axis, x.rank());
  const Value winner(Type::kInt64, argmax(x.tensor(), axis, /*keepdims=*/true));
  return cast_to(binary(Opcode::kEqual, positions, winner), x.type()).tensor();
}

template <TensorRef (*kFunction)(const Value&, int)>
Outputs translate_along_axis(In in) {
  const Value& x = in[0];
  if (in.opset >= 13) return kFunction(x, in.axis(-1));

  // Before opset 13, all axes from "axis" on are flattened into one.
  const int axis = in.axis(1);
  Sizes rows(x.shape().sizes().begin(), x.shape().sizes().begin() + axis);
  rows.push_back(flattened_size(x.shape(), axis, x.rank()).size());
  return reshaped(kFunction(reshaped(x, Shape(rows)), axis), x.shape());
}

/// The labels as the graph wants them: counted from the first class, with -1 for those that equal "ignore_index".
TensorRef labels_of(In in) {
  const Value labels = normalized_indices(in[1], in[0].size(1));
  const auto* const ignore_index = in.find<int64_t>("ignore_index");
  if (ignore_index == nullptr) return labels.tensor();

  const Value is_ignored = binary(Opcode::kEqual, cast_to(in[1], Type::kInt64), *ignore_index);
  return selected(is_ignored, scalar_value(in.graph, labels.type(), -1), labels).tensor();
}

/// The negative log-likelihood, with the classes on axis 1. The node's optional third input has a weight for each
/// class.
Value likelihood_loss(In in, const Value& log_probabilities, const TensorRef& labels) {
  TensorRef losses = nll_loss(log_probabilities.tensor(), labels, 1);
  TensorRef weights;
  if (in.has(2)) {
    const TensorRef class_weights = reshape(in.tensor(2), {log_probabilities.size(1), 1});
    weights = reshape(embedding(labels, class_weights), labels.shape());
    losses = losses * weights;
  }

  const std::string reduction = in.text("reduction", "mean");
  if (reduction == "none") return losses;
  // Unlike a quotient of sums, mean_over_labels tells a trainer how to combine the parts of a batch.
  if (reduction == "mean" && !in.has(2)) return mean_over_labels(losses, labels);

  std::vector<int64_t> axes(labels.shape().rank());
  std::iota(axes.begin(), axes.end(), 0);
  if (reduction == "sum") return sum(losses, axes);

  // The mean over no labels is 0, so that a batch of nothing but padding does not end the training.
  const TensorRef total_weight = sum(weights, axes);
  const TensorRef divisor = where(equal(total_weight, 0), 1, total_weight);
  return sum(losses, axes) / divisor;
}

/// The optional second output is the log-softmax of the scores.
Outputs translate_softmax_cross_entropy_loss(In in) {
  const int class_axis = in[0].axis(1);
  const TensorRef labels = labels_of(in);

  // An ignored position may have any scores, and the softmax would pass a NaN among them on to the gradient.
  TensorRef scores = in.tensor(0);
  if (in.find<int64_t>("ignore_index") != nullptr) {
    const TensorRef is_labelled = reshape(labels, with_axis(labels.shape(), class_axis, 1)) >= 0;
    scores = where(is_labelled, scores, 0);
  }

  const Value loss = likelihood_loss(in, onnx_log_softmax(scores, class_axis), labels);
  return std::vector<Value>{loss, onnx_log_softmax(in[0], class_axis)};
}

constexpr auto kSoftmaxes = std::to_array<Operator>({
    {"Hardmax", translate_along_axis<onnx_hardmax>, "axis", Merged::kRowWise},
    {"LogSoftmax", translate_along_axis<onnx_log_softmax>, "axis", Merged::kRowWise},
    {"NegativeLogLikelihoodLoss", [](In in) -> Outputs { return likelihood_loss(in, in[0], labels_of(in)); },
     "ignore_index reduction=none|sum|mean"},
    {"Softmax", translate_along_axis<onnx_softmax>, "axis", Merged::kRowWise},
    {"SoftmaxCrossEntropyLoss", translate_softmax_cross_entropy_loss, "ignore_index reduction=none|sum|mean"},
});

}  // namespace

std::span<const Operator> softmax_operators() { return kSoftmaxes; }

}  // namespace lazuli::onnx_import
