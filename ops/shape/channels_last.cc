#include "lazuli/ops/shape/channels_last.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "lazuli/device/tensor/shape_rules.h"
#include "lazuli/ops/shape/reshape.h"

namespace lazuli {
namespace {

constexpr const char* kChannelsFirst = "channels_first";

TensorRef keep_channels_last(const Rewrite& rewrite) {
  const int rank = rewrite.node.type.shape.rank();
  const auto sets_layout = [&](const TensorRef& x) { return lies_channels_last(x) && x.shape().rank() == rank; };
  if (std::ranges::none_of(rewrite.inputs, sets_layout)) return {};
  std::vector<Arg> turned;
  for (const TensorRef& input : rewrite.inputs) {
    Shape shape = input.shape();
    while (shape.rank() > 0 && shape.rank() < rank) shape = with_axis(shape, 0, 1);
    turned.emplace_back(channels_last(shape == input.shape() ? input : reshape(input, shape)));
  }
  return channels_first(add_node(*rewrite.node.operation, turned));
}

}  // namespace

int axis_with_channels_last(int axis, int rank) {
  if (axis == 0) return 0;
  return axis == 1 ? rank - 1 : axis - 1;
}

bool lies_channels_last(const TensorRef& x) {
  return x.valid() && is_operation(GraphData::node_behind(x), kChannelsFirst);
}

TensorRef channels_last(const TensorRef& x) {
  if (lies_channels_last(x)) return GraphData::input_of(x, 0);
  if (x.shape().rank() < 3) return x;
  std::vector<int64_t> axes(x.shape().rank());
  std::iota(axes.begin(), axes.end(), 0);
  std::rotate(axes.begin() + 1, axes.begin() + 2, axes.end());
  return transpose(x, axes);
}

TensorRef channels_first(const TensorRef& x) {
  const int rank = x.shape().rank();
  if (rank < 3) return x;
  std::vector<int64_t> axes(rank);
  for (int axis = 0; axis < rank; ++axis) axes[axis] = axis_with_channels_last(axis, rank);
  const auto gradient = [](const Backward& backward) { return channels_last(backward.gradient); };
  return add_node({kChannelsFirst, {}, std::make_shared<Transpose>(axes), gradient}, {x});
}

TensorRef add_elementwise(Operation operation, absl::Span<const Arg> inputs) {
  operation.rewrite = [own = std::move(operation.rewrite)](const Rewrite& in) {
    const TensorRef result = own ? own(in) : TensorRef();
    return result.valid() || !in.context.mode().optimize ? result : keep_channels_last(in);
  };
  return add_node(std::move(operation), inputs);
}

}  // namespace lazuli
