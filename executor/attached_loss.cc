#include "lazuli/executor/attached_loss.h"

#include <vector>

namespace lazuli::executor {
namespace {

absl::StatusOr<TensorRef> find_prediction(const Graph& graph, const std::string& name) {
  if (name.empty() && graph.outputs().size() != 1)
    return invalid("the graph has %d outputs, so --prediction has to name a tensor", graph.outputs().size());
  TensorRef prediction = name.empty() ? graph.outputs()[0] : graph.find(name);
  if (!prediction.valid()) return invalid("the graph has no tensor %s", quote(name));
  if (!is_float(prediction.dtype())) return invalid("%s is not floats", quote(prediction.name()));
  return prediction;
}

TensorRef losses_of(LossKind kind, const TensorRef& prediction, const TensorRef& target) {
  if (kind == LossKind::kCrossEntropy) return softmax_cross_entropy(prediction, target);
  if (kind == LossKind::kNll) return nll_loss(prediction, target);
  if (kind == LossKind::kBinaryCrossEntropy) return binary_cross_entropy_with_logits(prediction, target);
  return abs_power_error(prediction, target, kind == LossKind::kMse ? 2 : 1);
}

TensorRef mean_within_samples(const TensorRef& x) {
  std::vector<int64_t> axes;
  for (int axis = x.shape().batched() ? 1 : 0; axis < x.shape().rank(); ++axis) axes.push_back(axis);
  return axes.empty() ? x : mean(x, axes);
}

}  // namespace

absl::Status attach_loss(Graph graph, const LossFlags& flags) {
  if (graph.loss().valid()) return invalid("the graph has a loss already");
  LZ_ASSIGN_OR_RETURN(const TensorRef prediction, find_prediction(graph, flags.prediction));
  if (flags.kind == LossKind::kOutput) {
    graph.set_loss(prediction);
    return graph.status();
  }
  const bool has_classes = *flags.kind <= LossKind::kNll;
  Sizes sizes = prediction.shape().sizes();
  if (has_classes && (sizes.empty() || sizes.back() == kBatch))
    return invalid("%s is %s, with no axis of classes", quote(prediction.name()), prediction.type().to_string());
  if (has_classes) sizes.pop_back();
  const std::string usual = has_classes ? "label" : "target";
  const std::string name = flags.target.empty() ? usual : flags.target;
  const TensorType type = {has_classes ? DType::kI32 : prediction.dtype(), Shape(sizes)};
  TensorRef target = graph.find(name);
  if (target.valid() && (flags.target.empty() || target.type() != type))
    return invalid("the graph has a tensor %s already; --target gives the targets another name", quote(name));
  if (!target.valid()) target = graph.input(name, type.shape, type.dtype);

  const auto offer = [&](const char* wanted, const TensorRef& tensor) {
    return graph.find(wanted).valid() ? tensor : graph.name(wanted, tensor);
  };
  if (has_classes) offer("accuracy", accuracy(prediction, target));
  graph.set_loss(offer("loss", mean_within_samples(losses_of(*flags.kind, prediction, target))));
  return graph.status();
}

}  // namespace lazuli::executor
