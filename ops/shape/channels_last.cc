#include "lazuli/ops/shape/channels_last.h"

#include "lazuli/graph/operation.h"

namespace lazuli {
namespace {

std::vector<int64_t> channels_last_axes(int rank) {
  std::vector<int64_t> axes(rank);
  for (int axis = 0; axis < rank; ++axis) axes[axis_with_channels_last(axis, rank)] = axis;
  return axes;
}

std::vector<int64_t> channels_first_axes(int rank) {
  std::vector<int64_t> axes(rank);
  for (int axis = 0; axis < rank; ++axis) axes[axis] = axis_with_channels_last(axis, rank);
  return axes;
}

}  // namespace

ChannelsLast::ChannelsLast(int rank) : Transpose("ChannelsLast", channels_last_axes(rank)) {}

ChannelsFirst::ChannelsFirst(int rank) : Transpose("ChannelsFirst", channels_first_axes(rank)) {}

TensorRef channels_last(const TensorRef& x) {
  const int rank = x.shape().rank();
  if (rank < 3) return x;
  return add_builtin(std::make_shared<ChannelsLast>(rank), {x},
                     [](const Backward& backward) { return channels_first(backward.gradient); });
}

TensorRef channels_first(const TensorRef& x) {
  const int rank = x.shape().rank();
  if (rank < 3) return x;
  return add_builtin(std::make_shared<ChannelsFirst>(rank), {x},
                     [](const Backward& backward) { return channels_last(backward.gradient); });
}

int axis_with_channels_last(int axis, int rank) {
  if (axis == 0) return 0;
  return axis == 1 ? rank - 1 : axis - 1;
}

}  // namespace lazuli
