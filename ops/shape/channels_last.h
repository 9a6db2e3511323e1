// Users' images are [n, channels, ...], but image layers compute with the channels last, so that vectors run along
// them. Each such layer transposes its input that way, and its result back. These transposes have classes of their own,
// by which the compiler finds those that it should try to cancel.
#pragma once

#include "lazuli/ops/shape/reshape.h"

namespace lazuli {

class ChannelsLast final : public Transpose {
 public:
  explicit ChannelsLast(int rank);
};

class ChannelsFirst final : public Transpose {
 public:
  explicit ChannelsFirst(int rank);
};

/// [n, c, ...] as [n, ..., c]. With fewer than three axes that is `x` itself.
TensorRef channels_last(const TensorRef& x);
/// The reverse.
TensorRef channels_first(const TensorRef& x);

/// Where channels_last puts an axis.
int axis_with_channels_last(int axis, int rank);

}  // namespace lazuli
