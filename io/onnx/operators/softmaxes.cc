// Softmaxes, and the losses that go with them.
#include <numeric>

#include "lazuli/io/onnx/operators/operators.h"
#include "lazuli/ops/loss/mean_over_labels.h"

namespace lazuli::onnx_import {
namespace {

TensorRef probabilities(const Value& x, int axis) { return softmax(x.tensor(), axis, EmptyRow::kNan); }
TensorRef log_probabilities(const Value& x, int axis) { return log_softmax(x.tensor(), axis, EmptyRow::kNan); }

TensorRef first_maximum(const Value& x, int axis) {
  const Value places = along_axis(arange(x.graph(), x.fixed_size(axis)), axis, x.rank());
  return cast(equal(places.tensor(), argmax(x.tensor(), axis, /*keepdims=*/true)), dtype_of(x.type()));
}

/// Before opset 13, all axes from "axis" on count as one.
template <TensorRef (*kAlong)(const Value&, int)>
Outputs over_axis(In in) {
  const Value& x = in[0];
  if (in.opset >= 13) return kAlong(x, in.axis(-1));
  const int axis = in.axis(1);
  Sizes rows(x.shape().sizes().begin(), x.shape().sizes().begin() + axis);
  rows.push_back(flattened_size(x.shape(), axis, x.rank()));
  return reshaped(kAlong(reshaped(x, Shape(rows)), axis), x.shape());
}

/// The labels counted from the first class, and -1 where they are ignored.
TensorRef labels_of(In in) {
  const Value labels = normalized_indices(in[1], in[0].size(1));
  const auto* const ignored = in.find<int64_t>("ignore_index");
  if (ignored == nullptr) return labels.tensor();
  return selected(binary(Opcode::kEqual, in[1], *ignored), scalar_value(in.graph, labels.type(), -1), labels).tensor();
}

Value likelihood_loss(In in, const Value& logs, const TensorRef& labels) {
  TensorRef losses = nll_loss(logs.tensor(), labels, 1);
  TensorRef weights;
  if (in.has(2)) {
    weights = reshape(embedding(labels, reshape(in.tensor(2), {logs.size(1), 1})), labels.shape());
    losses = losses * weights;
  }
  const std::string reduction = in.text("reduction", "mean");
  if (reduction == "none") return losses;
  // This operation tells a trainer how to weigh the parts of a batch.
  if (reduction == "mean" && !in.has(2)) return mean_over_labels(losses, labels);
  std::vector<int64_t> axes(labels.shape().rank());
  std::iota(axes.begin(), axes.end(), 0);
  if (reduction == "sum") return sum(losses, axes);
  // The mean over no labels is 0, so that a batch of only padding does not end the training.
  const TensorRef total_weight = sum(weights, axes);
  return sum(losses, axes) / where(equal(total_weight, 0), 1, total_weight);
}

Outputs cross_entropy_loss(In in) {
  const int classes = in[0].axis(1);
  const TensorRef labels = labels_of(in);
  TensorRef scores = in.tensor(0);
  // Padding may have any scores, and the softmax would pass a NaN among them on to the gradient.
  if (in.find<int64_t>("ignore_index") != nullptr)
    scores = where(reshape(labels, with_axis(labels.shape(), classes, 1)) >= 0, scores, 0);
  return std::vector<Value>{likelihood_loss(in, log_probabilities(scores, classes), labels),
                            log_probabilities(in[0], classes)};
}

constexpr auto kSoftmaxes = std::to_array<Operator>({
    {"Hardmax", over_axis<first_maximum>, "axis", Merged::kRowWise},
    {"LogSoftmax", over_axis<log_probabilities>, "axis", Merged::kRowWise},
    {"NegativeLogLikelihoodLoss", [](In in) -> Outputs { return likelihood_loss(in, in[0], labels_of(in)); },
     "ignore_index reduction=none|sum|mean"},
    {"Softmax", over_axis<probabilities>, "axis", Merged::kRowWise},
    {"SoftmaxCrossEntropyLoss", cross_entropy_loss, "ignore_index reduction=none|sum|mean"},
});

}  // namespace

std::span<const Operator> softmax_operators() { return kSoftmaxes; }

}  // namespace lazuli::onnx_import
