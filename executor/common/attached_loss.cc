#include "lazuli/executor/common/attached_loss.h"

#include <algorithm>
#include <vector>

#include "lazuli/executor/common/chosen_tensor.h"

namespace lazuli::executor {
namespace {

TensorRef mean_within_samples(const TensorRef& x) {
  std::vector<int64_t> axes;
  for (int axis = x.shape().batched() ? 1 : 0; axis < x.shape().rank(); ++axis) axes.push_back(axis);
  return axes.empty() ? x : mean(x, axes);
}

Sizes sizes_without(const Shape& shape, int64_t axis) {
  Sizes sizes = shape.sizes();
  sizes.erase(sizes.begin() + axis);
  return sizes;
}

/// Language models have their classes last, and segmentation nets on axis 1.
absl::StatusOr<int64_t> find_class_axis(const TensorRef& prediction, const LossFlags& flags, const std::string& labels,
                                        FindShape shape_in_data) {
  const Shape shape = prediction.shape();
  const std::string subject = quote(prediction.name()) + " is " + prediction.type().to_string();
  const int64_t asked = flags.class_axis.value_or(-1);
  const int64_t axis = asked < 0 ? asked + shape.rank() : asked;
  if (axis < 0 || axis >= shape.rank() || shape[static_cast<int>(axis)] == kBatch) {
    if (!flags.class_axis) return invalid("%s, with no axis of classes", subject);
    return invalid("%s, so its classes cannot be on axis %d", subject, asked);
  }
  if (flags.class_axis || shape.rank() < 3) return axis;

  if (shape.dim(1).is_fixed() != shape.dim(-1).is_fixed()) return shape.dim(1).is_fixed() ? 1 : axis;

  // Otherwise the shape of the labels decides. It is the prediction's shape without the axis of classes.
  const Sizes for_axis_1 = sizes_without(shape, 1);
  const Sizes given = shape_in_data(labels).value_or(Shape()).sizes();
  const bool is_image_without_labels = shape.rank() > 3 && given.empty();
  if (for_axis_1 == sizes_without(shape, axis) || is_image_without_labels)
    return invalid("%s, so its classes could be on axis 1 or on the last. --class-axis says which", subject);
  const auto fits = [](Dim in_data, Dim size) { return !size.is_fixed() || size == in_data; };
  const bool fits_axis_1 =
      given.size() == for_axis_1.size() && std::equal(given.begin() + 1, given.end(), for_axis_1.begin() + 1, fits);
  return fits_axis_1 ? 1 : axis;
}

absl::StatusOr<TensorRef> add_target(const Graph& graph, const std::string& name, const TensorType& type,
                                     bool may_exist) {
  TensorRef target = graph.find(name);
  if (!target.valid()) return add_input_like(graph, name, type);
  if (may_exist && target.type() == type) return target;
  if (may_exist && target.shape() == type.shape && is_float(target.dtype()) == is_float(type.dtype))
    return cast(target, is_float(type.dtype) ? type.dtype : DType::kI64);
  return invalid("the graph has a tensor %s already; --target gives the targets another name", quote(name));
}

/// Gives `tensor` this name, unless the name is taken.
TensorRef name_if_free(const char* name, const TensorRef& tensor) {
  Graph graph = tensor.graph();
  return graph.find(name).valid() ? tensor : graph.name(name, tensor);
}

absl::StatusOr<TensorRef> add_loss_of_classes(const TensorRef& prediction, const LossFlags& flags,
                                              FindShape shape_in_data) {
  constexpr int kPyTorchPadding = -100;
  const std::string name = flags.target.empty() ? "label" : flags.target;
  LZ_ASSIGN_OR_RETURN(const int64_t axis, find_class_axis(prediction, flags, name, shape_in_data));
  const TensorType type = {DType::kI32, Shape(sizes_without(prediction.shape(), axis))};
  LZ_ASSIGN_OR_RETURN(const TensorRef target, add_target(prediction.graph(), name, type, !flags.target.empty()));

  const TensorRef labels = where(equal(target, kPyTorchPadding), -1, target);
  const TensorRef scores = with_axis_last(prediction, axis);
  name_if_free("accuracy", mean_over_labels(accuracy(scores, labels), labels));
  const bool has_logits = flags.kind == LossKind::kCrossEntropy;
  return mean_over_labels(has_logits ? softmax_cross_entropy(scores, labels) : nll_loss(scores, labels), labels);
}

absl::StatusOr<TensorRef> add_loss_of_values(const TensorRef& prediction, const LossFlags& flags) {
  const std::string name = flags.target.empty() ? "target" : flags.target;
  LZ_ASSIGN_OR_RETURN(const TensorRef target,
                      add_target(prediction.graph(), name, prediction.type(), !flags.target.empty()));
  if (flags.kind == LossKind::kBinaryCrossEntropy)
    return mean_within_samples(binary_cross_entropy_with_logits(prediction, target));
  return mean_within_samples(abs_power_error(prediction, target, flags.kind == LossKind::kMse ? 2 : 1));
}

}  // namespace

absl::Status attach_loss(Graph graph, const LossFlags& flags, FindShape shape_in_data) {
  if (graph.loss().valid()) return invalid("the graph has a loss already");
  if (flags.class_axis && !has_classes(flags)) return invalid("this loss has no classes for --class-axis");
  LZ_ASSIGN_OR_RETURN(const TensorRef prediction, choose_floats(graph, flags.prediction, "--prediction"));
  if (flags.kind == LossKind::kOutput) {
    graph.set_loss(prediction);
    return graph.status();
  }
  LZ_ASSIGN_OR_RETURN(const TensorRef loss, has_classes(flags) ? add_loss_of_classes(prediction, flags, shape_in_data)
                                                               : add_loss_of_values(prediction, flags));
  graph.set_loss(name_if_free("loss", loss));
  return graph.status();
}

}  // namespace lazuli::executor
