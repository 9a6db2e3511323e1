#include "lazuli/compiler/passes/sink_transposes.h"

#include <algorithm>

#include "lazuli/compiler/rewrite/graph_rewriter.h"
#include "lazuli/device/tensor/shape_rules.h"
#include "lazuli/ops/indexing/gather.h"
#include "lazuli/ops/reduction/first_maximum.h"
#include "lazuli/ops/shape/border.h"
#include "lazuli/ops/shape/channels_last.h"
#include "lazuli/ops/shape/concat.h"

namespace lazuli {
namespace {

/// Whether `x` is a transposed image of `rank` axes, so that channels_last(x) costs nothing.
bool is_transposed_image(const TensorRef& x, int rank) {
  return operation_as<ChannelsFirst>(x) != nullptr && x.shape().rank() == rank;
}

/// Where an axis of `image` lies once its channels are last.
int moved_axis(int64_t axis, const Shape& image) {
  return axis_with_channels_last(from_front(axis, image), image.rank());
}

/// Each of `inputs` with its channels last. One with fewer axes first gets those that broadcasting would give it.
std::vector<TensorRef> all_channels_last(std::vector<TensorRef> inputs, int rank) {
  for (TensorRef& input : inputs) {
    Shape shape = input.shape();
    if (shape.rank() == 0) continue;
    while (shape.rank() < rank) shape = with_axis(shape, 0, 1);
    input = channels_last(shape == input.shape() ? input : reshape(input, shape));
  }
  return inputs;
}

/// If `axes` are all the spatial axes of `image`, what they become. Otherwise none.
std::vector<int64_t> moved_spatial_axes(const std::vector<int64_t>& axes, const Shape& image) {
  const auto is_spatial = [&](int64_t axis) { return from_front(axis, image) >= 2; };
  if (std::ssize(axes) != image.rank() - 2 || !std::ranges::all_of(axes, is_spatial)) return {};

  std::vector<int64_t> moved;
  moved.reserve(axes.size());
  for (const int64_t axis : axes) moved.push_back(moved_axis(axis, image));
  return moved;
}

Border moved_border(const Border& border, const Shape& image) {
  Border moved(image.rank());
  for (int axis = 0; axis < image.rank(); ++axis) {
    moved.before[moved_axis(axis, image)] = border.before[axis];
    moved.after[moved_axis(axis, image)] = border.after[axis];
  }
  return moved;
}

/// For an operation all of whose inputs are laid out like its result.
TensorRef sink_past_joining_operation(const TensorRef& node, const std::vector<TensorRef>& inputs) {
  const int rank = node.shape().rank();
  if (std::ranges::none_of(inputs, [rank](const TensorRef& x) { return is_transposed_image(x, rank); })) return {};

  if (const auto* const joining = operation_as<Concat>(node)) {
    return channels_first(concat(all_channels_last(inputs, rank), moved_axis(joining->axis(), node.shape())));
  }
  return channels_first(with_inputs(node, all_channels_last(inputs, rank)));
}

/// For an operation whose first input is a transposed image.
TensorRef sink_past_image_operation(const TensorRef& node, const std::vector<TensorRef>& inputs) {
  const Shape image = inputs[0].shape();
  TensorRef last = GraphData::input_of(inputs[0], 0);
  if (operation_as<ChannelsLast>(node) != nullptr) return last;

  if (const auto* const padding = operation_as<Pad>(node)) {
    return channels_first(with_border(last, moved_border(padding->border(), image), padding->value()));
  }
  if (const auto* const gathering = operation_as<Gather>(node);
      gathering != nullptr && gathering->form().shares_indices) {
    return channels_first(index_select(last, inputs[1], moved_axis(gathering->form().axis, image)));
  }

  // These two leave only the samples and the channels, which are in the same order in both layouts.
  if (const auto* const reduce = operation_as<Reduce>(node)) {
    const std::vector<int64_t> axes = moved_spatial_axes(reduce->axes(), image);
    if (!axes.empty()) return reshape(add_reduce(reduce->kind(), last, axes, /*keepdims=*/false), node.shape());
  }
  if (const auto* const maximum = operation_as<FirstMaximum>(node)) {
    const std::vector<int64_t> axes = moved_spatial_axes(maximum->axes(), image);
    if (!axes.empty()) return reshape(first_maximum(last, channels_last(inputs[1]), axes), node.shape());
  }
  return {};
}

TensorRef sink_transpose_past(const TensorRef& node) {
  const Node& computed = GraphData::node_behind(node);
  if (computed.operation == nullptr || computed.inputs.empty()) return {};

  const std::vector<TensorRef> inputs = inputs_of(node);
  if (computed.operation->is_elementwise || is_a<Concat>(computed)) return sink_past_joining_operation(node, inputs);
  return operation_as<ChannelsFirst>(inputs[0]) != nullptr ? sink_past_image_operation(node, inputs) : TensorRef();
}

}  // namespace

absl::StatusOr<Computation> sink_transposes(const Computation& source, const CompileMode& /*mode*/) {
  if (!source.contains<ChannelsFirst>()) return source;

  // New nodes go through the rule too, which is what cancels the ChannelsLast that it puts before an operation.
  const auto rule = [](const TensorRef& node) { return sink_transpose_past(node); };
  return GraphRewriter(source).run(rule, /*rule_for_new_nodes=*/rule);
}

}  // namespace lazuli
